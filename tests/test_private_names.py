"""The private and internal names of other libraries that the package relies on.

Each test pins the behaviour of one name, and its failure names the file of ours to mend. This
file does not import the package, so if that import breaks, run it with ``--noconftest``.
"""

import ast
import ctypes
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from pytensor.graph import Apply, FunctionGraph, Op, vectorize_graph

PACKAGE = Path(find_spec("pymc_recurrent").origin).parent


@contextmanager
def relied_on(behaviour, file):
    """Turn any error into a failure that says what broke, and where to mend it."""
    assert (PACKAGE / file).is_file(), f"{file} has moved. Update this test."
    try:
        yield
    except Exception as error:
        message = f"It no longer holds that {behaviour}. Mend pymc_recurrent/{file}."
        raise AssertionError(message) from error


def new_node():
    """Apply an Op of a new class, so that what one test registers affects no other."""

    class Copy(Op):
        def make_node(self, x):
            return Apply(self, [x], [x.type()])

        def perform(self, node, inputs, output_storage):
            output_storage[0][0] = inputs[0].copy()

    return Copy().make_node(pt.dscalar())


def new_distribution():
    """Make a variable of a new class of `SymbolicRandomVariable`, as `PathRV` is built."""
    from pymc.distributions.distribution import SymbolicRandomVariable

    class NewRV(SymbolicRandomVariable):
        default_output = 1

    rng, mean = pt.random.shared_rng(seed=0), pt.dscalar()
    inner = rng.type()
    outputs = pt.random.normal(mean, size=2, rng=inner, return_next_rng=True)
    return NewRV([inner, mean], list(outputs), ndim_supp=1)(rng, pt.constant(np.float64(3)))


def add_one(x):
    return x + 1


# PyTensor


def test_vectorize_node():
    with relied_on("_vectorize_node dispatches batching rules by Op", "graph/backends.py"):
        from pytensor.graph.replace import _vectorize_node

        node, rows = new_node(), pt.dvector()
        result = 2 * rows
        _vectorize_node.register(type(node.op))(lambda op, node, x: [result])
        assert vectorize_graph(node.outputs[0], {node.inputs[0]: rows}) is result
        node = pt.exp(pt.dscalar()).owner
        result = _vectorize_node(node.op, node, rows)
        assert [x.ndim for x in (result.outputs if isinstance(result, Apply) else result)] == [1]


def test_register_funcify_and_cache_key():
    with relied_on("a registered numba form gets its node, and gives a key", "graph/backends.py"):
        from pytensor.link.numba.dispatch.basic import (
            numba_funcify_ensure_cache,
            register_funcify_and_cache_key,
        )

        own, kernel = new_node(), numba.njit(add_one)
        register_funcify_and_cache_key(type(own.op))(
            lambda op, node=None, **kwargs: (kernel, "key" if node is own else None)
        )
        with pytensor.config.change_flags(numba__cache=True):
            assert numba_funcify_ensure_cache(own.op, node=own)[1] == "key"


def test_numba_funcify_and_cache_key():
    with relied_on("a whole graph becomes a jitted function and a key", "graph/inner.py"):
        from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key

        x = pt.dvector()
        graph = FunctionGraph([x], [x[::-1]])
        function, key = numba_funcify_and_cache_key(graph, squeeze_output=True)
        # It has no Python wrapper, so only compiled code may call it.
        assert numba.njit(lambda x: function(x))(np.arange(2.0)).tolist() == [1, 0]
        assert isinstance(key, str)


def test_jax_funcify():
    with relied_on("jax_funcify dispatches by Op, and takes a graph", "graph/backends.py"):
        from pytensor.link.jax.dispatch import jax_funcify

        node = new_node()
        jax_funcify.register(type(node.op))(lambda op, **kwargs: add_one)
        assert list(jax_funcify(FunctionGraph(node.inputs, node.outputs))(1.0)) == [2.0]


@pytest.mark.parametrize("backend", ["numba", "jax"])
def test_optdb(backend):
    with relied_on(
        "a rewriter at position -2 in optdb runs first, for its back end only",
        "graph/backends.py",
    ):
        from pytensor.compile.mode import get_mode, optdb
        from pytensor.graph.rewriting.basic import graph_rewriter
        from pytensor.graph.rewriting.db import SequenceDB

        database, rewriter = SequenceDB(), graph_rewriter(lambda fgraph: None)
        database.register("ours", rewriter, backend, use_db_name_as_tag=False, position=-2)
        for mode in ("numba", "jax"):
            chosen = database.query(get_mode(mode.upper()).provided_optimizer)
            assert (rewriter in chosen) == (mode == backend)
        assert isinstance(optdb, SequenceDB)
        own = [x for name, x in optdb.__position__.items() if "pymc_recurrent" not in name]
        assert min(own) > -2


def test_binding_an_inner_graph():
    with relied_on(
        "OpFromGraph.fgraph.bind gives the inner graph on new inputs, as each use of it assumes",
        "graph/lifting.py",
    ):
        from pytensor.compile.builders import OpFromGraph

        x, y = pt.dscalars(2)
        (result,) = OpFromGraph([x], [pt.exp(x)]).fgraph.bind([y])
        assert result.owner.inputs == [y]


# PyMC


def test_print_name_of_a_distribution():
    with relied_on("_print_name[0] is a distribution's name", "graph/backends.py"):
        assert pm.Wald.dist(1, 1).owner.op._print_name[0] == "Wald"
        assert "Hurdle" in pm.HurdleGamma.dist(0.5, 1, 1).owner.op._print_name[0]


def test_print_name_of_our_own_distribution():
    with relied_on("str_for_dist prints an Op's _print_name", "distribution/recurrent_path.py"):
        from pymc.printing import str_for_dist

        x = pt.random.normal(rng=pt.random.shared_rng(seed=0), return_next_rng=True)[1]
        op = type("NewRV", (type(x.owner.op),), {"_print_name": ("Plain", "Typeset")})()
        x = op.make_node(*x.owner.inputs).default_output()
        assert "Plain" in str_for_dist(x)
        assert "Typeset" in str_for_dist(x, formatting="latex")


def test_logprob():
    with relied_on(
        "pm.logp calls _logprob with (op, values, *inputs)", "distribution/recurrent_path.py"
    ):
        from pymc.logprob.abstract import _logprob

        x = new_distribution()
        _logprob.register(type(x.owner.op))(
            lambda op, values, rng, mean, **_: values[0] @ [1, mean]
        )
        assert pm.logp(x, np.ones(2)).eval(mode="FAST_COMPILE") == 4


def test_support_point():
    with relied_on("support_point calls _support_point", "distribution/recurrent_path.py"):
        from pymc.distributions.distribution import _support_point, support_point

        x = new_distribution()
        _support_point.register(type(x.owner.op), lambda *_: pt.constant(np.full(2, 7.0)))
        assert support_point(x).eval(mode="FAST_COMPILE").tolist() == [7, 7]


def test_change_dist_size():
    with relied_on("change_dist_size calls _change_dist_size", "distribution/recurrent_path.py"):
        from pymc.distributions.shape_utils import _change_dist_size, change_dist_size

        x, result = new_distribution(), pt.dmatrix()
        _change_dist_size.register(type(x.owner.op))(lambda *_, **__: result)
        assert change_dist_size(x, (3,)) is result


def test_the_inputs_of_compound_distributions():
    with relied_on("compound distributions keep their Ops and inputs", "hazards/from_pymc.py"):
        from pymc.distributions.censored import CensoredRV
        from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
        from pymc.distributions.mixture import MixtureRV
        from pymc.distributions.truncated import TruncatedRV

        base = pm.Gamma.dist(2, 1)
        node = pm.Truncated.dist(base, lower=1, upper=5).owner
        assert isinstance(node.op, TruncatedRV)
        assert [x.eval(mode="FAST_COMPILE") for x in node.inputs[-2:]] == [1, 5]
        assert isinstance(node.op.base_rv_op.make_node(*node.inputs[:-2]).op, pm.Gamma)
        node = pm.Mixture.dist([0.25, 0.75], [base, pm.Exponential.dist(1)]).owner
        assert isinstance(node.op, MixtureRV)
        assert node.inputs[1].eval(mode="FAST_COMPILE").tolist() == [0.25, 0.75]
        assert isinstance(node.inputs[2].owner.op, pm.Gamma)
        assert isinstance(pm.Censored.dist(base, lower=0, upper=1).owner.op, CensoredRV)
        op = pm.CustomDist.dist(dist=lambda size: pm.Gamma.dist(2, 1, size=size)).owner.op
        assert isinstance(op, CustomSymbolicDistRV) and op.inline_logprob
        assert isinstance(pm.CustomDist.dist(logp=lambda x: -x).owner.op, CustomDistRV)


# numba


def test_nrt():
    with relied_on("_nrt=False compiles without reference counting", "kernels/jit.py"):
        for counted in (True, False):
            second = numba.njit(_nrt=counted)(lambda x: x[1:][0])
            assert second(np.arange(2.0)) == 1
            assert second.overloads[second.signatures[0]].target_context.enable_nrt == counted


def test_defn():
    with relied_on("an intrinsic keeps its Python function in _defn", "kernels/caching.py"):
        from numba.extending import intrinsic

        assert intrinsic(add_one)._defn is add_one


def test_a_dispatcher_keeps_its_function_and_options():
    with relied_on("a dispatcher has py_func and targetoptions", "kernels/caching.py"):
        function = numba.njit(error_model="numpy")(add_one)
        assert function.py_func is add_one
        assert function.targetoptions["error_model"] == "numpy"


def cache_class(locators):
    """Subclass numba's cache, with other ways to find its folder."""
    from numba.core import caching

    storage = type("Storage", (caching.CompileResultCacheImpl,), {"_locator_classes": locators})
    return type("Cache", (caching.FunctionCache,), {"_impl_class": storage})


def locator_class(folder):
    from numba.core import caching

    class Locator(caching.InTreeCacheLocator):
        def get_cache_path(self):
            return str(folder / self.get_suitable_cache_subpath(self._py_file))

    return Locator


def test_cache_locators(tmp_path):
    with relied_on(
        "a cache uses the first of its _locator_classes that is writable, or raises RuntimeError",
        "kernels/caching.py",
    ):
        from numba.core import caching

        assert caching.InTreeCacheLocator in caching.CacheImpl._locator_classes
        (tmp_path / "file").touch()
        blocked, free = locator_class(tmp_path / "file"), locator_class(tmp_path / "free")
        cache = cache_class((blocked, free))(add_one)
        assert Path(cache.cache_path).is_relative_to(tmp_path / "free")
        try:
            cache_class((blocked,))(add_one)
        except RuntimeError:
            return
        raise AssertionError("No RuntimeError.")


def test_cache_key(tmp_path):
    with relied_on("a dispatcher's _cache finds code by _index_key", "kernels/caching.py"):

        def hits(key):
            class Cache(cache_class((locator_class(tmp_path),))):
                def _index_key(self, *arguments):
                    return *super()._index_key(*arguments), key, self._py_func.__name__

            function = numba.njit(add_one)
            function._cache = Cache(add_one)
            assert function(1) == 2
            return len(function.stats.cache_hits)

        assert [hits(key) for key in ("old", "old", "new")] == [0, 1, 0]


def test_cache_index(tmp_path):
    with relied_on("a cache's _cache_file unpickles a dict in _load_index", "kernels/caching.py"):
        from numba.core import caching

        loaded = []

        class Index(caching.IndexDataCacheFile):
            def _load_index(self):
                loaded.append(super()._load_index())
                return loaded[-1]

        file = cache_class((locator_class(tmp_path),))(add_one)._cache_file
        assert type(file) is caching.IndexDataCacheFile
        file.__class__ = Index
        file.save("key", "code")
        assert file.load("key") == "code"
        assert list(loaded[-1]) == ["key"]


def test_cgutils():
    with relied_on("cgutils builds calls to C functions", "graph/machine/callback.py"):
        from llvmlite import ir
        from numba.core import cgutils
        from numba.extending import intrinsic

        @intrinsic
        def length(typing_context):
            def generate(context, builder, signature, arguments):
                whole = ir.IntType(64)
                text = context.insert_const_string(builder.module, "four")
                kind = ir.FunctionType(whole, [cgutils.voidptr_t])
                strlen = cgutils.get_or_insert_function(builder.module, kind, "strlen")
                answer = cgutils.alloca_once_value(builder, whole(0))
                with builder.if_then(cgutils.is_null(builder, cgutils.int32_t(0))):
                    builder.store(builder.call(strlen, [text]), answer)
                return builder.load(answer)

            return numba.int64(), generate

        assert numba.njit(lambda: length())() == 4


def test_a_symbol_given_to_llvm_reaches_compiled_code():
    with relied_on("numba links to symbols from llvm.add_symbol", "kernels/whole_powers.py"):
        from llvmlite import binding as llvm

        function = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(add_one)
        llvm.add_symbol("test_add_one", ctypes.cast(function, ctypes.c_void_p).value)
        external = numba.types.ExternalFunction("test_add_one", numba.float64(numba.float64))
        assert numba.njit(lambda x: external(x))(1.0) == 2


# ArviZ


@pytest.mark.parametrize("backend", ["matplotlib", "plotly", "bokeh"])
def test_drawing_on_a_plot_collection(backend):
    with relied_on("a PlotCollection gives panels and colours by label", "plots/canvas.py"):
        from arviz_plots import PlotCollection

        coords = {"panel": [0, 1], "series": ["a", "b"]}
        collection = PlotCollection.wrap(
            xr.Dataset({"plot": (list(coords), np.zeros((2, 2)))}, coords),
            cols=["panel"],
            col_wrap=2,
            aes={"color": ["series"]},
            backend=backend,
        )
        panel, other = (collection.get_target("plot", {"panel": k}) for k in (0, 1))
        assert panel is not other
        a, b = (collection.get_aes_kwargs(["color"], "plot", {"series": x})["color"] for x in "ab")
        assert a != b
    with relied_on(f"arviz_plots.backend.{backend} draws with these calls", "plots/canvas.py"):
        draw, x = import_module(f"arviz_plots.backend.{backend}"), np.arange(2.0)
        draw.fill_between_y(x, x, x + 1, panel, color=a, alpha=0.25)
        draw.line(x, x, panel, color="B1", width=1, linestyle="C1")
        draw.scatter(x, x, panel, color=a, size=12)
        draw.step(x, x, panel, step_mode="after", color=b, width=1.2)
        draw.yticks(x, ["a", "b"], panel)
        for label in (draw.title, draw.xlabel, draw.ylabel):
            label("text", panel)
        for limits in (draw.xlim, draw.ylim):
            limits((0, 1), panel)


# Where such names may be used

LIBRARIES = {"arviz", "arviz_base", "arviz_plots", "arviz_stats", "numba", "pymc", "pytensor"}
ALLOWED = {
    "distribution/recurrent_path.py": {"_change_dist_size", "_logprob", "_support_point"},
    "graph/backends.py": {"_vectorize_node"},
    "priors/scaled.py": {"_logprob", "_support_point"},
    "kernels/caching.py": {"_locator_classes"},
    "kernels/jit.py": {"_nrt"},
}


def private_names(source):
    """Find ``_nrt=``, and the private names that are imported from `LIBRARIES` or read off them."""
    nodes, names, imported = list(ast.walk(ast.parse(source))), set(), set()
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                path = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if path[0] in LIBRARIES:
                    names.update(path)
                    imported.add(alias.asname or alias.name.partition(".")[0])
        elif isinstance(node, ast.keyword) and node.arg == "_nrt":
            names.add(node.arg)
    for node in nodes:
        if isinstance(node, ast.Attribute) and ast.unparse(node).partition(".")[0] in imported:
            names.add(node.attr)
    return {name for name in names if name.startswith("_") and not name.endswith("__")}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from pytensor.graph.replace import _a as a, b", {"_a"}),
        ("from numba._a import b\nimport pymc._c", {"_a", "_c"}),
        ("import pytensor.tensor as pt\npt.basic._a(pt.__version__)", {"_a"}),
        ("njit(_nrt=False)", {"_nrt"}),
        ("from pymc_recurrent import _a\nx._b", set()),
    ],
)
def test_the_search_finds_private_names(source, expected):
    assert private_names(source) == expected


def test_private_names_stay_in_a_few_files():
    found = {
        path.relative_to(PACKAGE).as_posix(): names
        for path in PACKAGE.rglob("*.py")
        if (names := private_names(path.read_text()))
    }
    assert found == ALLOWED, (
        "Use a private name through graph/backends.py or kernels/jit.py. For a new one, add a test "
        "above that pins its behaviour, and list it in ALLOWED."
    )
