"""Break tensor expressions into operations on single registers."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.scalar as ps
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc, Join, MakeVector, ScalarFromTensor, TensorFromScalar
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor

from pymc_recurrent.graph.expressions import UNCOMPILED, scalar_indices
from pymc_recurrent.graph.identities import Held
from pymc_recurrent.graph.machine.interpreter import Opcode
from pymc_recurrent.graph.terms import Term

PER_DRAW, PER_ROW, PER_STEP = range(3)
CHOOSE, ALIAS = -1, -2
"""Nodes that are not one instruction: a lazy switch, and a further result of another node."""

DIRECT = {
    "Sub": Opcode.SUB, "TrueDiv": Opcode.DIV, "Pow": Opcode.POW, "Mod": Opcode.MOD,
    "LT": Opcode.LT, "LE": Opcode.LE, "EQ": Opcode.EQ, "Exp": Opcode.EXP, "Log": Opcode.LOG,
    "Expm1": Opcode.EXPM1, "Log1p": Opcode.LOG1P, "Softplus": Opcode.SOFTPLUS, "Sqrt": Opcode.SQRT,
    "Abs": Opcode.ABS, "Floor": Opcode.FLOOR, "Sin": Opcode.SIN, "Cos": Opcode.COS,
    "Tanh": Opcode.TANH, "Erf": Opcode.ERF, "Erfc": Opcode.ERFC, "GammaLn": Opcode.LGAMMA,
    "ArcTan": Opcode.ATAN, "IntDiv": Opcode.FLOOR_DIV, "RoundHalfToEven": Opcode.RINT,
}  # fmt: skip
FOLDED = {"Add": Opcode.ADD, "Mul": Opcode.MUL, "Minimum": Opcode.MIN, "Maximum": Opcode.MAX}
LOGICAL = {"AND": Opcode.MIN, "OR": Opcode.MAX}
UNCHANGED = ViewOp | ScalarFromTensor | TensorFromScalar | SpecifyShape | Held


class Node(NamedTuple):
    """How a register is computed. `needs` are the registers that must be ready first."""

    op: int
    operands: tuple[int, ...]
    needs: tuple[int, ...]


class ScalarGraph:
    """Registers, the nodes that compute them, and how often each one changes.

    A tensor is held as an array of register numbers, so reshaping and slicing cost nothing.
    """

    def __init__(self) -> None:
        self.size = 0
        self.initial: list[tuple[np.ndarray, Any]] = []
        self.nodes: dict[int, Node] = {}
        self.level: dict[int, int] = {}
        self.foreign: dict[int, Callable[[np.ndarray], None]] = {}
        self.known: dict[Variable | Term, np.ndarray] = {}
        self._constants: dict[Variable, Any] = {}
        self._shared: dict[Any, int] = {}

    def allocate(self, dims: tuple[int, ...], level: int = PER_DRAW) -> np.ndarray:
        """Reserve registers for an array."""
        registers = self.size + np.arange(np.prod(dims, dtype=int)).reshape(dims)
        self.size += registers.size
        if level:
            self.level |= dict.fromkeys(registers.ravel().tolist(), level)
        return np.asarray(registers)

    def constant(self, value: Any) -> np.ndarray:
        """Give registers that hold a fixed array."""
        value = np.asarray(value, np.float64)
        if not value.ndim and value.tobytes() in self._shared:
            return np.asarray(self._shared[value.tobytes()])
        self.initial.append((registers := self.allocate(value.shape), value))
        if not value.ndim:
            self._shared[value.tobytes()] = int(registers)
        return registers

    def node(self, op: int, *operands: Any, reads: Any = (), results: int = 1) -> int:
        """Add an operation, unless it is there already, and give its first register."""
        operands = tuple(map(int, operands))
        read = np.unique(reads).tolist() if len(reads) else ()
        needs = (*operands, *(r for r in read if r in self.level))
        if op == Opcode.FOREIGN or (op, needs) not in self._shared:
            level = max(
                (self.level.get(register, PER_DRAW) for register in needs), default=PER_DRAW
            )
            first, *others = self.allocate((results,)).tolist()
            self._shared[op, needs], self.nodes[first] = first, Node(op, operands, needs)
            self.nodes |= dict.fromkeys(others, Node(ALIAS, (), (first,)))
            self.level |= dict.fromkeys([first, *others], level)
        return self._shared[op, needs]

    def registers(self, variable: Variable) -> np.ndarray:
        """Translate an expression, and give the registers of its value."""
        for node in toposort([variable], blockers=[*self.known, *self._constants]):
            fixed = [self._constant_value(x) for x in node.inputs]
            if isinstance(node.op, Shape | Shape_i):
                fixed = [np.empty(self.registers(node.inputs[0]).shape)]
            if isinstance(node.op, Term):
                self.known[node.outputs[0]] = self.known[node.op]
            elif all(value is not None for value in fixed) and not isinstance(node.op, OpFromGraph):
                self._constants |= zip(node.outputs, _runner(node)(fixed), strict=True)
            else:
                results = map(np.asarray, self._translate(node, fixed))
                self.known |= zip(node.outputs, results, strict=False)
        if variable not in self.known:
            self.known[variable] = self.constant(self._constant_value(variable))
        return self.known[variable]

    def _constant_value(self, variable: Variable) -> Any:
        return variable.data if isinstance(variable, Constant) else self._constants.get(variable)

    def _translate(self, node: Apply, fixed: list[Any]) -> list[Any]:
        op, inputs = node.op, [self.registers(x) for x in node.inputs]
        x = inputs[0]
        if isinstance(op, Elemwise) and len(node.outputs) == 1:
            return [_each(partial(self._scalar, op.scalar_op, node), inputs)]
        if isinstance(op, CAReduce) and (fold := self._folder(op.scalar_op, node)):
            axes = tuple(range(x.ndim) if op.axis is None else op.axis)
            x = np.moveaxis(x, axes, range(len(axes)))
            if not x.size:
                return [self.constant(_perform(node, [inputs[0].astype(node.inputs[0].dtype)])[0])]
            return [_each(partial(self._fold, fold), list(x.reshape(-1, *x.shape[len(axes) :])))]
        if isinstance(op.core_op if isinstance(op, Blockwise) else op, Dot):
            pairs = np.broadcast_arrays(x[..., :, :, None], inputs[1][..., None, :, :])
            products = np.moveaxis(_each(partial(self.node, Opcode.MUL), pairs), -2, 0)
            return [_each(partial(self._fold, Opcode.ADD), list(products))]
        if getattr(op, "instruction", None) == Opcode.TAILS.name:
            first = _each(partial(self.node, Opcode.TAILS, results=2), inputs)
            return [first, first + 1]
        if isinstance(op, OpFromGraph):
            return [self.registers(output) for output in op.fgraph.bind(node.inputs)]
        if (indices := scalar_indices(node)) and (taken := self._index(x, indices)) is not None:
            return [taken]
        if isinstance(op, UNCHANGED):
            return [x]
        if isinstance(op, MakeVector):
            return [np.stack(inputs)]
        if isinstance(op, Join):
            return [np.concatenate(inputs, op.axis)]
        rearranges = isinstance(op, DimShuffle | Reshape | Alloc | AdvancedSubtensor)
        if rearranges and all(value is not None for value in fixed[1:]):
            return [_perform(node, [x, *fixed[1:]])[0].astype(np.int64)]
        return self._foreign(node, inputs, fixed)

    def _folder(self, op: Any, node: Apply) -> int | None:
        name = type(op).__name__
        is_logical = name in LOGICAL and all(x.dtype == "bool" for x in node.inputs)
        return LOGICAL[name] if is_logical else FOLDED.get(name)

    def _fold(self, op: int, *registers: int) -> int:
        if len(registers) == 1:
            return registers[0]
        half = len(registers) // 2
        return self.node(op, self._fold(op, *registers[:half]), self._fold(op, *registers[half:]))

    def _switch(self, test: int, yes: int, no: int) -> int:
        """Make a lazy switch, or one instruction if it is all of a `log_of`."""
        known, comparison = self._shared.get, self.nodes.get(test)
        if comparison and comparison.op == Opcode.LT and comparison.operands[0] == self.constant(0):
            x = comparison.operands[1]
            safe = known((CHOOSE, (test, x, int(self.constant(1)))))
            if yes == known((Opcode.LOG, (safe,))) and no == self.constant(-np.inf):
                return self.node(Opcode.LOG_OR_LEAST, x)
        return self.node(CHOOSE, test, yes, no)

    def _scalar(self, op: Any, node: Apply, *x: int) -> int:
        name, do, zero, one = type(op).__name__, self.node, self.constant(0), self.constant(1)
        if fold := self._folder(op, node):
            return self._fold(fold, *x)
        if name in DIRECT:
            return do(DIRECT[name], *x)
        if isinstance(op, ps.Cast):
            truncates = "float" in node.inputs[0].dtype and "int" in node.outputs[0].dtype
            name = "Trunc" if truncates else "Identity"
            if node.outputs[0].dtype == "bool":
                name, x = "NEQ", (x[0], int(zero))
        if node.outputs[0].dtype == "bool":
            name = {"Invert": "Not", "XOR": "NEQ"}.get(name, name)

        def minus(a: int) -> int:
            return do(Opcode.MUL, a, self.constant(-1))

        def ceiling(a: int) -> int:
            return minus(do(Opcode.FLOOR, minus(a)))

        def below(a: Any, b: Any, yes: int, no: int) -> int:
            return do(CHOOSE, do(Opcode.LT, a, b), yes, no)

        spelled_out: Mapping[str, Callable[[], int]] = {
            "Identity": lambda: x[0],
            "Second": lambda: x[1],
            "Switch": lambda: self._switch(*x),
            "GT": lambda: do(Opcode.LT, x[1], x[0]),
            "GE": lambda: do(Opcode.LE, x[1], x[0]),
            "NEQ": lambda: do(Opcode.SUB, one, do(Opcode.EQ, *x)),
            "Not": lambda: do(Opcode.SUB, one, x[0]),
            "IsNan": lambda: do(Opcode.SUB, one, do(Opcode.EQ, x[0], x[0])),
            "IsInf": lambda: do(Opcode.EQ, do(Opcode.ABS, x[0]), self.constant(np.inf)),
            "Neg": lambda: minus(x[0]),
            "Sqr": lambda: do(Opcode.MUL, x[0], x[0]),
            "Reciprocal": lambda: do(Opcode.DIV, one, x[0]),
            "Ceil": lambda: ceiling(x[0]),
            "Trunc": lambda: below(x[0], zero, ceiling(x[0]), do(Opcode.FLOOR, x[0])),
            "Clip": lambda: below(x[0], x[1], x[1], below(x[2], x[0], x[2], x[0])),
            "Sigmoid": lambda: do(Opcode.EXP, minus(do(Opcode.SOFTPLUS, minus(x[0])))),
            "Log1mexp": lambda: below(
                x[0],
                self.constant(-math.log(2)),
                do(Opcode.LOG1P, minus(do(Opcode.EXP, x[0]))),
                do(Opcode.LOG, minus(do(Opcode.EXPM1, x[0]))),
            ),
        }
        if name in spelled_out:
            return spelled_out[name]()
        result, kinds = do(Opcode.FOREIGN, reads=x), [i.dtype for i in node.inputs]

        def compute(r: np.ndarray) -> None:
            r[result] = op.impl(*(r[i].astype(kind) for kind, i in zip(kinds, x, strict=True)))

        self.foreign[result] = compute
        return result

    def _index(self, x: np.ndarray, indices: list[Any]) -> np.ndarray | None:
        """Index by constants now, and by anything else through a table of registers."""
        offset = int(self.constant(0))
        moving: list[int] = []
        cuts: list[int | slice] = []
        for axis, index in enumerate(indices):
            if isinstance(index, slice):
                ends = [index.start, index.stop, index.step]
                fixed = [None if end is None else self._constant_value(end) for end in ends]
                if fixed.count(None) > sum(end is None for end in ends):
                    return None
                cuts.append(slice(*fixed))
            elif (value := self._constant_value(index)) is not None:
                cuts.append(int(value))
            else:
                length = self.constant(x.shape[axis])
                position = self.node(Opcode.INDEX, self.registers(index), length)
                if moving:
                    position = self.node(
                        Opcode.ADD, self.node(Opcode.MUL, offset, length), position
                    )
                offset = position
                moving.append(sum(isinstance(cut, slice) for cut in cuts))
                cuts.append(slice(None))
        x = np.asarray(x[tuple(cuts)])
        if not moving:
            return x
        x = np.moveaxis(x, moving, range(-len(moving), 0))
        gathered = [
            self.node(Opcode.GATHER, offset, self.constant(self.constant(table)[0]), reads=table)
            for table in x.reshape(-1, math.prod(x.shape[-len(moving) :]))
        ]
        return np.reshape(gathered, x.shape[: -len(moving)])

    def _foreign(self, node: Apply, inputs: list[np.ndarray], fixed: list[Any]) -> list[np.ndarray]:
        """Leave an Op to its Python implementation."""

        run = _runner(node)

        def perform(r: np.ndarray) -> list[Any]:
            arguments = zip(node.inputs, inputs, fixed, strict=True)
            return run(
                [np.array(r[i]).astype(x.dtype) if v is None else v for x, i, v in arguments]
            )

        dims = [x.type.shape for x in node.outputs]
        if any(None in each for each in dims):
            dims = [np.shape(value) for value in perform(np.zeros(self.size))]
        sizes = [np.prod(each, dtype=int) for each in dims]
        reads = np.concatenate([registers.ravel() for registers in inputs])
        first = self.node(Opcode.FOREIGN, reads=reads, results=sum(sizes))

        def compute(r: np.ndarray) -> None:
            r[first : first + sum(sizes)] = np.concatenate([np.ravel(x) for x in perform(r)])

        self.foreign[first] = compute
        blocks = np.split(first + np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        return list(map(np.reshape, blocks, dims))


def _each(function: Callable[..., int], arrays: Any) -> np.ndarray:
    arrays = np.broadcast_arrays(*arrays)
    results = [
        function(*items) for items in zip(*(x.ravel().tolist() for x in arrays), strict=True)
    ]
    return np.reshape(results, arrays[0].shape)


def _runner(node: Apply) -> Callable[[list[Any]], list[Any]]:
    if not hasattr(node.op, "fgraph"):
        return partial(_perform, node)
    # An Op with an inner graph, such as a scan, must be compiled.
    inputs = [x.type() for x in node.inputs]
    function = pytensor.function(inputs, node.op.make_node(*inputs).outputs, mode=UNCOMPILED)
    return lambda values: function(*values)


@np.errstate(all="ignore")
def _perform(node: Apply, inputs: list[Any]) -> list[Any]:
    outputs: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, outputs)
    return [value for (value,) in outputs]
