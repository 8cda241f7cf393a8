"""Run the compiled code for one set of parameter values."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from pymc_recurrent.data.problems import show
from pymc_recurrent.graph.machine.callback import Callback
from pymc_recurrent.graph.machine.interpreter import FOREIGN_CALL, execute
from pymc_recurrent.processes.specification import Specification
from pymc_recurrent.simulation import first_reaction, stepping
from pymc_recurrent.simulation import registers as reg
from pymc_recurrent.simulation.arrays import (
    BRANCH,
    PATH,
    REPORT,
    Job,
    Output,
    Prices,
    Request,
    Scratch,
    Tally,
    Timers,
)
from pymc_recurrent.simulation.enabling import Enabler
from pymc_recurrent.simulation.program import Program
from pymc_recurrent.simulation.timeline import Timeline

THREADS = min(os.cpu_count() or 1, 8)
_PROGRAMS: WeakKeyDictionary[Specification, dict[Any, Program]] = WeakKeyDictionary()


class Simulator:
    """Takes the subjects of a timeline through their rows, at the values last given to `load`."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline, self.specification = timeline, timeline.specification
        self._enabler = Enabler(self.specification, timeline.data)
        self._timers, self._callback = self._enabler.timers, Callback(self._obey)

    def load(self, values: Sequence[np.ndarray]) -> None:
        """Set the values of the specification's inputs."""
        programs = _PROGRAMS.setdefault(self.specification, {})
        if (shapes := tuple(map(np.shape, values))) not in programs:
            programs[shapes] = Program(self.specification, shapes)
        self._program, address = programs[shapes], self._callback.address
        self._machine = machine = self._program.machine(values, address)
        self._call(execute, machine.code, 0, machine.per_draw, machine.registers, address)

    def evaluate(
        self, block: int, section: int, values: np.ndarray, ages: Any = (0.0,)
    ) -> np.ndarray:
        """Run a section of code by row of terms and by age, before any event.

        A memory that keeps time is given one event at time 0, so that its effect shows.
        """
        out, clocks = np.empty((len(values), len(ages))), self.specification.clocks
        machine, updated = self._machine, block < len(clocks) and clocks[block].keeps_time
        machine.registers[: machine.first_term] = 0
        ages = np.array(ages, float)
        self._call(stepping.evaluate, machine, block, section, bool(updated), values, ages, out)
        return out

    def exposures(self) -> np.ndarray:
        """Integrate each timer's hazard, without frailty, over each observed row."""
        rows = self.timeline.arrays
        out = np.zeros((len(rows.start), len(self._timers.each)))
        self._call(stepping.measure, self._machine, self._timers, rows, out)
        if not (out >= 0).all():
            row, timer = np.argwhere(~(out >= 0))[0]
            self._refuse(self.timeline.data.rows.subject[row], timer, rows.start[row])
        return out

    def run(self, request: Request, *output: Any) -> Output:
        """Simulate the open rows. `output` is the arguments of `_empty_output`."""
        job = self._job(self._timers, request, *output)
        self._call(first_reaction.run_paths, job)
        return self._finished(job)

    def run_each(
        self, draws: Iterable[tuple[Any, Sequence[np.ndarray], Request]], *output: Any
    ) -> Iterator[tuple[Any, Sequence[np.ndarray], Output]]:
        """Load and run for each of some labelled values, on several cores unless it calls back."""
        running: deque[tuple[Any, Sequence[np.ndarray], Job, Future]] = deque()

        def oldest() -> tuple[Any, Sequence[np.ndarray], Output]:
            label, values, job, future = running.popleft()
            future.result()
            return label, values, self._finished(job)

        with ThreadPoolExecutor(THREADS) as pool:
            for k, (label, values, request) in enumerate(draws):
                self.load(values)
                # The first run may compile.
                if not k or self._timers.by_rules or self._program.foreign:
                    yield label, values, self.run(request, *output)
                    continue
                job = self._job(
                    self._timers._replace(each=self._timers.each.copy()), request, *output
                )
                running.append((label, values, job, pool.submit(first_reaction.run_paths, job)))
                if len(running) > THREADS:
                    yield oldest()
            while running:
                yield oldest()

    def _job(self, timers: Timers, request: Request, *output: Any) -> Job:
        rows, out = self.timeline.arrays, self._empty_output(*output)
        return Job(self._machine, timers, rows, request, out, self._scratch())

    def _finished(self, job: Job) -> Output:
        out, report = job.out, job.out.report[0]
        if report["subject"] >= 0:
            self._refuse(report["subject"], report["timer"], report["time"])
        total = report["events"]
        return out._replace(time=out.time[:total], event=out.event[:total], path=out.path[:total])

    def _empty_output(
        self, capacity: int, grid: Any = (), group: Any = (0,), prices: Prices | None = None
    ) -> Output:
        """Make room to log `capacity` events, and to tally groups of subjects on a `grid`."""
        n, events = self.timeline.entry.counts.shape
        states = self.specification.structure.n_states + 1
        shape = np.max(group) + 1, len(grid)
        counts, firsts, entries, times = (
            np.zeros((*shape, k)) for k in (events, events, states, states)
        )
        free = Prices(np.zeros(self.timeline.entry.latest.shape[1]), np.zeros(states), 0.0)
        sums = counts, firsts, entries, times, np.zeros(shape), prices or free
        report = np.zeros(1, REPORT)
        report["subject"] = -1
        return Output(
            time=np.empty(capacity),
            event=np.empty(capacity, np.int32),
            path=np.empty(capacity, np.int32),
            counts=np.zeros((n, events), np.int64),
            exploded=np.zeros(n, bool),
            tally=Tally(np.array(grid, np.float64), np.array(group, np.int64), *sums),
            report=report,
        )

    def _scratch(self) -> Scratch:
        timers = self._timers
        return Scratch(
            path=np.zeros(1, PATH),
            branch=np.zeros(1, BRANCH),
            registers=np.empty(self._machine.first_term),
            timers=timers.each.copy(),
            passed=timers.passed.copy(),
            exposure=np.empty(len(timers.each)),
            no_rows=np.empty((0, 0)),
        )

    def _refuse(self, subject: int, timer: int, time: float) -> None:
        structure = self.specification.structure
        raise ValueError(
            f"Subject {show(self.timeline.data.subjects[subject])} has an invalid hazard of "
            f"{structure.events[structure.event[timer]]!r} at time {time:g}: "
            f"{structure.clocks[structure.clock[timer]].hazard} is negative or undefined there. "
            "Keep its parameters in range for every history, with their priors, exp or pt.maximum, "
            "and check for missing covariates and indices past the end."
        )

    def _call(self, function: Any, *arguments: Any) -> None:
        with np.errstate(all="ignore"), self._callback.open(self._machine.registers[reg.FAILED :]):
            function(*arguments)

    def _obey(self, command: int, index: int, time: float) -> int:
        if command != FOREIGN_CALL:
            return self._enabler.obey(command, index, time)
        self._program.foreign[index](self._machine.registers)
        return 0
