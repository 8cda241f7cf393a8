"""Run the kernel for one set of parameter values."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from pymc_recurrent.clocks.rules import Setting
from pymc_recurrent.data.cells import as_number, positions
from pymc_recurrent.data.problems import show
from pymc_recurrent.graph.machine import interpreter as vm
from pymc_recurrent.graph.machine.callback import Callback
from pymc_recurrent.graph.terms import Term, terms_in
from pymc_recurrent.processes import Run
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.replay.columns import scalar_terms
from pymc_recurrent.simulation import kernel, stepping
from pymc_recurrent.simulation.kernel import Output, Plan
from pymc_recurrent.simulation.program import Program
from pymc_recurrent.simulation.stepping import Clocks
from pymc_recurrent.simulation.timeline import Timeline

_PROGRAMS: WeakKeyDictionary[Specification, dict[Any, Program]] = WeakKeyDictionary()


class Simulator:
    """Takes the subjects of a timeline through their rows, at the values last given to `load`."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline, self.specification = timeline, timeline.specification
        specification, structure = self.specification, self.specification.structure
        self._terms = scalar_terms(terms_in(specification.expressions()))
        self._reads = [set(scalar_terms(clock.terms)) for clock in structure.clocks]
        self._positions: dict[tuple[Term, Any], float] = {}
        repair = np.array([c.virtual_age.kind if c.virtual_age else 0 for c in structure.clocks])
        settings = [structure.clock, structure.event, structure.scale, specification.exciting()]
        settings += [repair[structure.clock], specification.power[structure.event]]
        ruled = structure.ruled
        memory = np.zeros((len(structure.clock), stepping.VALUES + ruled * len(self._terms)))
        memory[:, stepping.DELAY] = structure.delay
        self.clocks = Clocks(
            np.stack(settings, axis=1).astype(np.int64),
            memory,
            structure.runs.copy(),
            structure.target.astype(np.int64),
            ruled,
        )
        self._callback = Callback(self._obey)

    def load(self, values: Sequence[np.ndarray]) -> None:
        """Set the values of the specification's inputs."""
        programs, shapes = (
            _PROGRAMS.setdefault(self.specification, {}),
            tuple(map(np.shape, values)),
        )
        if shapes not in programs:
            programs[shapes] = Program(self.specification, shapes)
        self._program = programs[shapes]
        address = self._callback.address
        self._engine = engine = self._program.engine(values, address)
        self._call(vm.execute, engine.code, 0, engine.per_draw, engine.registers, address)

    def evaluate(
        self, clock: int, section: int, values: np.ndarray, ages: Any = (0.0,)
    ) -> np.ndarray:
        """Run a section of a clock's code by row of terms and by age, before any event."""
        out = np.empty((len(values), len(ages)))
        self._engine.registers[: self._engine.first_term] = 0
        self._engine.registers[vm.LEVEL] = 1
        self._call(vm.evaluate, self._engine, clock, section, values, np.array(ages, float), out)
        return out

    def exposures(self) -> np.ndarray:
        """Integrate each timer's hazard, without frailty, over each observed row."""
        schedule = self.timeline.schedule
        out = np.zeros((len(schedule.start), len(self.clocks.memory)))
        self._call(stepping.measure, self._engine, self.clocks, schedule, out)
        if not (out >= 0).all():
            row, timer = np.argwhere(~(out >= 0))[0]
            self._refuse(self.timeline.data.rows.subject[row], timer, schedule.start[row])
        return out

    def run(self, plan: Plan, capacity: int = 0, grid: Any = (), group: Any = (0,)) -> Output:
        """Simulate the open rows, logging up to `capacity` events, and tallying them on `grid`."""
        schedule, memory, engine = self.timeline.schedule, self.clocks.memory, self._engine
        (n, events), states = schedule.counts.shape, len(self.clocks.runs)
        out = Output(
            np.empty(capacity),
            np.empty(capacity, np.int32),
            np.empty(capacity, np.int32),
            np.zeros((n, events), np.int64),
            np.zeros(n, bool),
            np.array(grid, np.float64),
            np.array(group, np.int64),
            np.zeros((np.max(group) + 1, len(grid), 2 * events + 2 * states)),
            np.array([-1.0, -1, -1, 0, 0]),
        )
        room = (
            np.empty(engine.first_term + memory.size),
            np.zeros(len(memory) + 1),
            np.empty((0, 0)),
        )
        self._call(kernel.run_paths, engine, self.clocks, schedule, plan, out, *room)
        if out.report[kernel.SUBJECT] >= 0:
            subject, timer, time = out.report[: kernel.TOTAL]
            self._refuse(int(subject), int(timer), time)
        total = int(out.report[kernel.TOTAL])
        return out._replace(time=out.time[:total], event=out.event[:total], path=out.path[:total])

    def _refuse(self, subject: int, timer: int, time: float) -> None:
        structure = self.specification.structure
        raise ValueError(
            f"Subject {show(self.timeline.data.subjects[subject])} has an invalid hazard of "
            f"{structure.events[structure.event[timer]]!r} at time {time:g}: "
            f"{structure.clocks[structure.clock[timer]].hazard} is negative or undefined there. Keep its "
            "parameters in range for every history, with their priors, exp or pt.maximum, and "
            "check for missing covariates and indices past the end."
        )

    def _call(self, function: Any, *arguments: Any) -> None:
        with np.errstate(all="ignore"), self._callback.open(self._engine.registers[vm.FAILED :]):
            function(*arguments)

    def _obey(self, command: int, index: int, time: float) -> int:
        structure = self.specification.structure
        if command == vm.FOREIGN:
            self._program.foreign[index](self._engine.registers)
            return 0
        if command == vm.BEGIN:
            assert structure.rules is not None
            subject = self.timeline.data.subjects[index].item()
            self._run = Run(structure.rules, structure.timers, subject, time, self._set_clock)
        elif command == vm.FIRE:
            self._run._fire(index, time)
        elif command == vm.SAVE:
            self._saved = self._run._fork()
        else:
            self._run = self._saved._fork()
        return self._run._state_code()

    def _set_clock(self, timer: int, setting: Setting | None) -> None:
        memory = self.clocks.memory[timer]
        memory[stepping.ON] = setting is not None
        if setting:
            memory[stepping.ZERO], memory[stepping.READY] = setting.zero, setting.ready
            if setting.renews and self.clocks.settings[timer, stepping.REPAIR]:
                memory[stepping.CARRIED] = 0
            for i, term in enumerate(self._terms):
                reads = term in self._reads[self.specification.structure.clock[timer]]
                memory[stepping.VALUES + i] = (
                    self._value(term, setting.values.get(term.label)) if reads else np.nan
                )

    def _value(self, term: Term, cell: Any) -> float:
        """Read what the rules passed, or give NaN to fall back on the data."""
        if cell is None:
            if not self.timeline.data.has_column(term.label):
                raise ValueError(f"The hazard reads {term}, so pass {term.label}= to run.enable.")
            return np.nan
        if term.kind == "index" and (term, cell) not in self._positions:
            (found,) = positions([cell], self.specification.levels[term])
            self._positions[term, cell] = np.nan if found < 0 else found
        value = self._positions[term, cell] if term.kind == "index" else as_number(cell)
        if not np.isfinite(value):
            raise ValueError(f"{term} cannot read {cell!r}.")
        return value
