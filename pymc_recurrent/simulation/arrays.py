"""The arrays that compiled code reads and writes in a simulation."""

from typing import Any, NamedTuple

import numpy as np

from pymc_recurrent.clocks import Entry
from pymc_recurrent.clocks.course import Happenings


def _record(integers: str = "", reals: str = "", flags: str = "", bits: str = "") -> np.dtype:
    groups = {"i8": integers, "f8": reals, "u8": bits, "?": flags}
    fields = [(name, kind) for kind, names in groups.items() for name in names.split()]
    return np.dtype(fields, align=True)


class TimelineArrays(NamedTuple):
    """A timeline's rows. A subject's begin at its offset, and are open from its `split` on.

    `values` is by row and term. It is NaN where a term has no value. The `actions` before a row
    begin at its position in `due`. A subject's tally starts at its time `zero`.
    """

    offsets: np.ndarray
    split: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    event: np.ndarray
    values: np.ndarray
    entry: Entry
    actions: Happenings
    due: np.ndarray
    zero: np.ndarray


TIMER = _record(
    "clock event scale trigger power",
    "delay ready zero kept memory first_memory updated_at owed",
    "on",
)
"""A timer. Its integers and its delay are fixed: see `Structure` and `Specification.power`.

It can fire from time `ready`, and its age is `kept` at time `zero`. Its memory, if it has one, was
last updated at `updated_at`, and goes back to `first_memory` if rules renew it. It fires after the
exposure that is `owed`, which is NaN until it is drawn.
"""


class Timers(NamedTuple):
    """One subject's timers, and what enables them.

    Attributes
    ----------
    each : ndarray of TIMER
    passed : ndarray
        By timer and term: the value that rules passed, or NaN. It has no columns without rules.
    by_rules : bool
        A callback enables them. Otherwise `runs` and `target` do, as in `StateGraph`.
    ends_path : ndarray of bool
        By state and event.
    shares : ndarray of int
        As `share_blocks` gives it.
    """

    each: np.ndarray
    passed: np.ndarray
    by_rules: bool
    runs: np.ndarray
    target: np.ndarray
    ends_path: np.ndarray
    shares: np.ndarray


class Request(NamedTuple):
    """What to simulate.

    Attributes
    ----------
    replicates : int
        Paths for each subject.
    multiplier : ndarray
        The frailty, by subject, replicate (or once for all) and power. The last column holds 1.
    most : int
        Give up after this many events in all.
    for_means : bool
        Only means are wanted, so paths may be dependent and weighted. Their first random numbers
        are then spread evenly, and each is forced to have an event, as `rare` describes.
    rarity : ndarray of int
        How each event is tallied, as `rare` describes. It is empty if all are common.
    """

    seed: np.uint64
    replicates: int
    multiplier: np.ndarray
    most: int
    for_means: bool = False
    rarity: np.ndarray = np.empty(0, np.int64)


class Prices(NamedTuple):
    """What is paid, at a continuous rate of `discount`.

    Attributes
    ----------
    each : ndarray
        For each event and action.
    rates : ndarray
        For a unit of time in each column of `Tally.entries`.
    """

    each: np.ndarray
    rates: np.ndarray
    discount: float


class Tally(NamedTuple):
    """Weighted sums by group of subjects, step of a `grid` of times, and event or state.

    What happens is added at the first time of the grid that is not before it. From an explosion
    on, the counts are inf and the rest NaN.

    Attributes
    ----------
    counts, firsts : ndarray
        All events, and each path's first of each kind.
    entries, entry_times : ndarray
        Entries to each state less exits from it, and the same sum of their times. A last column is
        for the paths in which rules have stopped all the clocks, whatever their state.
    costs : ndarray
        By group and step: what was paid for events and actions, less the rate of each entry times
        its discounted time.
    """

    grid: np.ndarray
    group: np.ndarray
    counts: np.ndarray
    firsts: np.ndarray
    entries: np.ndarray
    entry_times: np.ndarray
    costs: np.ndarray
    prices: Prices


REPORT = _record("events explosions subject timer", "time")
"""Totals so far, and where a hazard was invalid. The subject stays -1 if none was."""


class Output(NamedTuple):
    """The results of a simulation.

    Attributes
    ----------
    time, event, path : ndarray
        A log of the first events, as far as there is room.
    counts : ndarray
        All events, by subject and event.
    exploded : ndarray of bool
        By subject.
    report : ndarray
        One REPORT.
    """

    time: np.ndarray
    event: np.ndarray
    path: np.ndarray
    counts: np.ndarray
    exploded: np.ndarray
    tally: Tally
    report: np.ndarray


PATH = _record(
    "index subject replicate state events step drawn",
    "zero weight remaining",
    "must_fire is_branch retracing has_moved",
    "stream",
)
"""The path that is being simulated.

It has had `events`, in `step` rounds of first reaction, and has `drawn` numbers from its `stream`.
The tally's grid starts at time `zero`. `rare` describes its weight and its flags. While it must
fire, the timers that have not yet been drawn have the exposure that is `remaining`. It `has_moved`
if the timers differ from their copies in `Scratch`.
"""
BRANCH = _record("step timer", "time weight")
"""Where a path's branch leaves it. A step of -1 - row is that row of the path with no event."""


class Scratch(NamedTuple):
    """Room to work in, since compiled code allocates nothing.

    Attributes
    ----------
    path, branch : ndarray
        One PATH and one BRANCH.
    registers, timers, passed : ndarray
        Copies from the start of a subject's open rows, to which each of its paths goes back.
    exposure : ndarray
        By timer, the integrated hazard over the open rows if no event happens, without frailty.
    no_rows : ndarray
        An empty table.
    """

    path: np.ndarray
    branch: np.ndarray
    registers: np.ndarray
    timers: np.ndarray
    passed: np.ndarray
    exposure: np.ndarray
    no_rows: np.ndarray


class Job(NamedTuple):
    """All that one run of the simulator works on."""

    machine: Any
    timers: Timers
    rows: TimelineArrays
    request: Request
    out: Output
    scratch: Scratch
