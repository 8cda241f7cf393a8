"""The observed paths of many subjects."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd

from pymc_recurrent.data import (
    bounds,
    cutting,
    intervals,
    logs,
    selecting,
    state_logs,
    summaries,
    visit_tables,
)
from pymc_recurrent.data.actions import Actions, read_actions, refuse_repeats
from pymc_recurrent.data.covariates import Covariates
from pymc_recurrent.data.enrolment import Enrolment
from pymc_recurrent.data.html import html_table
from pymc_recurrent.data.measurements import join_measurements
from pymc_recurrent.data.problems import DataError, Problems, listing
from pymc_recurrent.data.reading import Options
from pymc_recurrent.data.rows import NO_EVENT, Rows, changes
from pymc_recurrent.data.sightings import Counts, Visits
from pymc_recurrent.data.times import TimeAxis
from pymc_recurrent.data.writing import to_frame

type Ids = str | list[str] | None


@dataclass(frozen=True, eq=False, repr=False)
class EventData:
    """Events, time at risk, states and covariates of many subjects. Immutable.

    Build it with one of the ``from_`` constructors. They take any DataFrame that narwhals reads,
    with its rows in any order, and all accept the options below. ``subject`` may list several
    columns. A table with no ids is one sequence, or else has a subject in each row. Columns named
    ``last_event``, ``prior_events`` and ``follow_up`` stand for those options where they can,
    unless the option is passed. None turns one off.

    Other Parameters
    ----------------
    censored : label or list of labels, optional
        Event cells that mean no event, beside empty, missing, 0 and False. With ``censored=1``,
        the 0s of a flag are the events.
    codes : dict, optional
        Names for event codes, such as ``{1: "relapse", 2: "death"}``.
    index_event : bool, default False
        An event at the very moment of a subject's entry, such as a mainshock, is history and is
        not scored. It is counted, makes its move, restarts the clocks and excites. In a log with no
        ``start``, each subject enters at its first event, unless some have one at time 0.
    last_event : time, column or "start", optional
        When the clocks last restarted, for a subject who enters after time 0. With
        ``"start"``, also as a cell of the column, they start afresh at entry.
    prior_events : int, column, or dict of these by event, optional
        The count at entry, without any index event. 0 by default.
    follow_up : time or column, optional
        The planned end of observation, for simulating a subject whose record ends in an
        absorbing state.
    ties : {"raise", "keep", "merge", "spread"}
        What to do with two events of one subject at one time.
    resolution : float, optional
        The step in which times were recorded, over which ``ties="spread"`` spaces them.
    tie_order : list of str, optional
        The order in which tied events of different kinds happened. `from_states` also takes states.
    unit : str, optional
        One unit of time, such as ``"D"``, ``"weeks"`` or ``"years"``. Dates and durations need it.
        Numbers may have any label, such as ``"km"``.
    origin : date or column, optional
        Time 0. For dates, the default is each subject's first start.

    Attributes
    ----------
    subjects : ndarray
        The subjects' labels, sorted. Every result per subject is in this order.
    events, states : tuple of str
        The names found in the table.

    Examples
    --------
    >>> data = pr.EventData.from_intervals(pr.load_data("cgd"))
    >>> len(data.subjects), data.events
    (128, ('infection',))
    """

    subjects: np.ndarray
    events: tuple[str, ...]
    states: tuple[str, ...]
    rows: Rows
    covariates: Covariates
    enrolment: Enrolment
    axis: TimeAxis
    seen: Visits | Counts | None = None
    actions: Actions | None = None

    def __post_init__(self) -> None:
        for array in (self.subjects, *(getattr(self.rows, f.name) for f in fields(self.rows))):
            array.setflags(write=False)

    @classmethod
    def from_intervals(
        cls,
        df: Any,
        subject: Ids = "id",
        start: str = "start",
        stop: str = "stop",
        event: str | list[str] | None = "event",
        state: str | None = None,
        *,
        subjects: Any = None,
        inclusive: bool | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """Read one row per (start, stop], as in R's counting-process layout.

        Parameters
        ----------
        df : DataFrame
            Time between rows is not at risk. Other columns are covariates during the row.
        subject, start, stop, event, state : str
            Column names. The event happens at the stop, and the state holds during the row.
            `event` may list a column of 0 and 1 for each kind.
        subjects : DataFrame, optional
            More covariates, with one row per subject.
        inclusive : bool, optional
            Whether each row includes the whole of its first and last day, or other step, so that
            1 to 7 January is a week. It is required where nearly all rows start one step after
            the previous stop.
        **options
            See `EventData`.

        Examples
        --------
        >>> pr.EventData.from_intervals(pr.load_data("bosms3"), state="state").states
        ('bos', 'well')
        """
        columns = subject, start, stop, event, state
        return cls(**intervals.read_intervals(df, columns, subjects, inclusive, options))

    @classmethod
    def from_events(
        cls,
        df: Any,
        subject: Ids = "id",
        time: str = "time",
        event: str | list[str] | None = "event",
        end: Any = None,
        subjects: Any = None,
        *,
        start: Any = None,
        **options: Unpack[Options],
    ) -> Self:
        """Read one row per event. A row without an event closes follow-up.

        Parameters
        ----------
        df : DataFrame
            Other columns are covariates, with one value per subject. A model cannot read one that
            describes events, such as a cost, since it is known only afterwards.
        subject, time, event : str
            Column names. With ``event=None``, every row is an event. `event` may also list a column
            of 0 and 1 for each kind.
        end : time or column, optional
            The end of follow-up for subjects with no closing row. Without it, their records end
            on their last event.
        subjects : DataFrame, optional
            One row per subject. A table of several subjects' events alone needs it, to show those
            who had none.
        start : time or column, optional
            When each subject entered. Time 0 by default.
        **options
            See `EventData`.

        Examples
        --------
        >>> log = pd.DataFrame({"id": ["A", "A"], "time": [2, 5], "event": "leak"})
        >>> fleet = pd.DataFrame({"id": ["A", "B"], "hours": [10, 8]})
        >>> pr.EventData.from_events(log, end="hours", subjects=fleet).subjects.tolist()
        ['A', 'B']
        """
        return cls(**logs.read_events(df, (subject, time, event), start, end, subjects, options))

    @classmethod
    def from_times(
        cls, times: Any, end: Any, events: Any = None, **options: Unpack[Options]
    ) -> Self:
        """Take event times that are observed from time 0.

        Parameters
        ----------
        times : sequence, or dict of sequences by subject
        end : time, or dict of times by subject
            The end of follow-up.
        events : str, sequence of str, or dict of these by subject, optional
            The name of all events, or of each.
        **options
            See `EventData`.

        Examples
        --------
        >>> pr.EventData.from_times([1.2, 2], end=8, events=["fail", "repair"]).to_frame()
           id  start  stop   event
        0   0    0.0   1.2    fail
        1   0    1.2   2.0  repair
        2   0    2.0   8.0     NaN
        """
        return cls(**logs.read_times(times, end, events, options))

    @classmethod
    def from_gaps(
        cls,
        df: Any,
        subject: Ids = "id",
        gap: str = "gap",
        event: str | list[str] | None = "event",
        order: str | None = None,
        state: str | None = None,
        *,
        subjects: Any = None,
        **options: Unpack[Options],
    ) -> Self:
        """Read one row per gap length, laid end to end from time 0.

        Parameters
        ----------
        df : DataFrame
        subject, gap, event, state : str
            Column names.
        order : str, optional
            The column that numbers each subject's gaps. Without it, the rows' own order counts.
        subjects : DataFrame, optional
            More covariates, with one row per subject.
        **options
            See `EventData`.

        Examples
        --------
        >>> gaps = pd.DataFrame({"id": 1, "gap": [2, 3, 1], "event": [1, 1, 0]})
        >>> pr.EventData.from_gaps(gaps).to_frame()["stop"].tolist()
        [2.0, 5.0, 6.0]
        """
        columns = subject, gap, event, order, state
        return cls(**intervals.read_gaps(df, columns, subjects, options))

    @classmethod
    def from_transitions(
        cls,
        df: Any,
        subject: Ids = "id",
        start: str = "Tstart",
        stop: str = "Tstop",
        status: str = "status",
        source: str = "from",
        target: str = "to",
        *,
        subjects: Any = None,
        inclusive: bool | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """Read one row per possible transition, as mstate and flexsurv keep it.

        Events are named ``"<source>_<target>"``.

        Parameters
        ----------
        df : DataFrame
        subject, start, stop, status, source, target : str
            Column names. The status says whether the row's transition happened.
        subjects : DataFrame, optional
            More covariates, with one row per subject.
        inclusive : bool, optional
            As in `from_intervals`.
        **options
            See `EventData`.

        Examples
        --------
        >>> long = {"id": 1, "Tstart": 0, "Tstop": 4, "from": 1, "to": [2, 3], "status": [1, 0]}
        >>> pr.EventData.from_transitions(pd.DataFrame(long)).events
        ('1_2', '1_3')
        """
        columns = subject, start, stop, status, source, target
        return cls(**intervals.read_transitions(df, columns, subjects, inclusive, options))

    @classmethod
    def from_states(
        cls,
        df: Any,
        subject: Ids = "id",
        time: str = "time",
        state: str = "state",
        end: Any = None,
        *,
        subjects: Any = None,
        exact_times: bool = False,
        **options: Unpack[Options],
    ) -> Self:
        """Read a log of state changes, each at its exact time.

        Events are named ``"<source>_<target>"``.

        Parameters
        ----------
        df : DataFrame
            Each row gives the state and the covariates from its time on. A subject enters at its
            first row, and a last row that repeats the state closes follow-up.
        subject, time, state : str
            Column names.
        end : time or column, optional
            The end of follow-up, where the log does not give it.
        subjects : DataFrame, optional
            More covariates, with one row per subject.
        exact_times : bool
            Confirms that every move is recorded when it happened. Without it, a log in which many
            rows only repeat the state is taken for visits, and refused.
        **options
            See `EventData`.

        Examples
        --------
        >>> log = pd.DataFrame({"id": 1, "time": [0, 3, 4], "state": ["up", "down", "up"]})
        >>> pr.EventData.from_states(log, end=10).events
        ('down_up', 'up_down')
        """
        columns = subject, time, state
        return cls(**state_logs.read_states(df, columns, end, subjects, exact_times, options))

    @classmethod
    def from_visits(
        cls,
        df: Any,
        subject: Ids = "id",
        time: str = "time",
        state: str = "state",
        exact: Any = (),
        sets: Mapping[Any, Any] | None = None,
        *,
        subjects: Any = None,
        **options: Unpack[Options],
    ) -> Self:
        """Read the state that each visit found. The moves between visits were not seen.

        Parameters
        ----------
        df : DataFrame
            Other columns are covariates. Each holds from its visit on, and through blank cells.
        subject, time, state : str
            Column names.
        exact : str or list of str
            States that end a path and whose entry is timed exactly, such as death. The state just
            before is not known.
        sets : dict, optional
            Labels that stand for several states, such as ``{"alive": ["1", "2"]}``.
        subjects : DataFrame, optional
            More covariates, with one row per subject.
        **options
            See `EventData`. ``codes=`` names the states.

        Examples
        --------
        >>> hearts = pr.EventData.from_visits(pr.load_data("cav"), exact="4", unit="years")
        >>> int(hearts.transitions().loc["1", "2"])
        204
        """
        columns = subject, time, state
        return cls(**visit_tables.read_visits(df, columns, exact, sets, subjects, options))

    @classmethod
    def from_counts(
        cls,
        df: Any,
        subject: Ids = "id",
        start: str = "start",
        stop: str = "stop",
        count: Any = "count",
        *,
        cumulative: bool | None = None,
        subjects: Any = None,
        inclusive: bool | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """Read the number of events in each (start, stop]. Their times were not seen.

        Parameters
        ----------
        df : DataFrame
            Time between rows is not at risk. Other columns are covariates during the row.
        subject, start, stop : str
            Column names.
        count : str, list of str or dict
            A column, a column for each kind of event, or a dict from each event to its column.
        cumulative : bool, optional
            Whether they are running totals. It is required where no subject's count ever falls.
        subjects, inclusive, **options
            See `from_intervals`.

        Examples
        --------
        >>> fits = pr.EventData.from_counts(pr.load_data("epil"), count={"seizure": "count"})
        >>> int(fits.summary().loc["seizure", "events"])
        1948
        """
        columns = subject, start, stop, count
        return cls(
            **visit_tables.read_counts(df, columns, subjects, inclusive, cumulative, options)
        )

    @classmethod
    def from_bounds(
        cls,
        df: Any,
        subject: Ids = "id",
        lower: str = "lower",
        upper: str = "upper",
        *,
        event: str | None = "event",
        start: Any = None,
        subjects: Any = None,
        **options: Unpack[Options],
    ) -> Self:
        """Read one row per subject, whose single event happened in (lower, upper].

        Parameters
        ----------
        df : DataFrame
        subject, lower, upper : str
            Column names. With no upper bound the event had not happened by the lower, and with no
            lower bound it had by the upper. Equal bounds are an exact time.
        event : str, optional
            A column, if there is one, whose 0 or ``censored=`` makes equal bounds a censoring.
        start : time or column, optional
            When each subject entered, known not to have had the event. Time 0 by default.
        subjects, **options
            See `from_intervals`.

        Examples
        --------
        >>> data = pr.EventData.from_bounds(pd.DataFrame({"id": [1], "lower": 2, "upper": 5}))
        >>> pr.path_loglikelihood(pr.SingleEvent(pr.Weibull(2, 4)), data).eval().round(6)
        array([-0.563542])
        """
        columns = subject, lower, upper, event
        return cls(**bounds.read_bounds(df, columns, start, subjects, options))

    def until(self, time: Any, *, alive: bool | None = None) -> "EventData":
        """Give the data as they were known at a time, without those who had not yet entered.

        What happened or was measured at that very time is kept. So are planned measurements,
        which were known in advance. Visits stop at the last one by then, and counts at the last
        whole interval.

        Parameters
        ----------
        time : float or date
            A number is on each subject's own clock. A date is for data that were read from dates.
        alive : bool, optional
            For visits with exact deaths: record that those with a later row were alive at the cut.
            Pass True for data to be fitted. Otherwise they show who died since the last visit and
            not who survived, and a fit that this would bias is refused, unless you pass False.

        Examples
        --------
        >>> pr.EventData.from_times([1, 4, 7], end=9).until(5).to_frame()["stop"].tolist()
        [1.0, 4.0, 5.0]
        """
        at = cutting.snapped(self, self.axis.moment(time, len(self.subjects), "time"))
        # An inclusive row that starts at the end of one day is of the next.
        entry, is_date = self.rows.start[self.rows.first], self.axis.last_step > 0
        entered = np.flatnonzero(entry < at if is_date else entry <= at)
        if not len(entered):
            raise DataError(f"No subject had entered by {time}.")
        return cutting.until(selecting.selected(self, entered), at[entered], alive)

    def subset(self, ids: Any) -> "EventData":
        """Keep some subjects.

        Parameters
        ----------
        ids : label or list of labels
            An id that is given twice is kept once.

        Examples
        --------
        >>> data = pr.EventData.from_intervals(pr.load_data("cgd"))
        >>> len(data.subset(data.subjects[::2]).subjects)
        64
        """
        return selecting.subset(self, ids)

    def repeat(self, column: str | int) -> "EventData":
        """Turn frequency weights into copies of the subjects, with ids such as ``"7#2"``.

        Parameters
        ----------
        column : str or int
            How many subjects had each record. It is dropped. A number makes that many copies of
            all the data, as for a power study, which a new column ``replicate`` counts from 1.

        Examples
        --------
        >>> table = pd.DataFrame({"id": ["a", "b"], "lower": [0, 6], "upper": 9, "parts": [2, 1]})
        >>> pr.EventData.from_bounds(table).repeat("parts").subjects.tolist()
        ['a#1', 'a#2', 'b#1']
        """
        if isinstance(column, int | np.integer):
            return selecting.replicated(self, int(column))
        return selecting.repeat(self, column)

    def take(self, kept: np.ndarray) -> Self:
        """Copy the rows of the subjects at some positions, which may repeat, without `seen`.

        :meta private:
        """
        later = self.covariates.later
        return replace(
            self,
            subjects=self.subjects[kept],
            rows=self.rows.of_subjects(kept),
            covariates=replace(
                self.covariates, later=None if later is None else later.of_subjects(kept)
            ),
            enrolment=self.enrolment.take(kept),
            axis=self.axis.of_subjects(kept),
            seen=None,
            actions=None if self.actions is None else self.actions.of_subjects(kept),
        )

    def split_at_actions(self) -> Self:
        """Split the rows, so that no action falls inside one.

        :meta private:
        """
        if self.actions is None:
            return self
        return replace(self, rows=self.rows.cut_at(self.actions.subject, self.actions.time))

    def extended(self, ends: np.ndarray) -> Self:
        """Add rows with no events, to take each record on to its end.

        :meta private:
        """
        rows = self.covariates.continued(self.rows, ends)
        kept = (rows.stop > rows.start) | changes(rows.subject) | (rows.event != NO_EVENT)
        return replace(self, rows=rows[kept]).split_at_actions()

    def with_measurements(
        self,
        df: Any,
        subject: Ids = "id",
        time: str = "time",
        *,
        planned: bool | None = None,
    ) -> Self:
        """Add covariates measured at their own times, each carried forward until the next.

        As in R's ``tmerge``, a value measured at the time of an event applies only after it.
        Before its first measurement a covariate keeps any value that it had, or is missing. The
        measurements of several calls all hold.

        Parameters
        ----------
        df : DataFrame
            One row per measurement. Empty cells are passed over. With no ids, it is for everyone.
        subject, time : str
            Column names.
        planned : bool, optional
            Whether values from after the end of a record were known in advance, as a dosing
            schedule is. Predictions and simulations follow them if True, and carry the last known
            value forward if False. Until you say, one that would read such a value is refused.

        Examples
        --------
        >>> visits = pd.DataFrame({"id": 0, "time": [0, 4], "dose": [10, 20]})
        >>> data = pr.EventData.from_times([4], end=6).with_measurements(visits)
        >>> data.to_frame()["dose"].tolist()
        [10, 20]
        """
        rows, covariates = join_measurements(
            df, (subject, time), planned, self.subjects, self.rows, self.covariates, self.axis
        )
        return replace(self, rows=rows, covariates=covariates)

    def with_actions(
        self,
        df: Any,
        subject: Ids = "id",
        time: str = "time",
        action: str = "action",
        *,
        planned: bool = False,
    ) -> Self:
        """Add a log of what was done to the subjects, such as services or doses.

        An action is not random, and is not scored. It comes after any event at the same time, and
        actions at one time come in the order of their names. The log must be whole from time 0,
        even for a subject who enters late. The actions of several calls all hold.

        Parameters
        ----------
        df : DataFrame
            One row per action. Other columns are not read. If it is empty, nothing was done.
        subject, time, action : str
            Column names.
        planned : bool
            The log also has what would have been done to those whose paths ended, had they gone
            on. Simulating such subjects afresh, as a predictive check does, needs that.

        Examples
        --------
        >>> services = pd.DataFrame({"time": [180], "action": "service"})
        >>> data = pr.EventData.from_times([100, 250], end=300).with_actions(services)
        >>> process = pr.CalendarTime(pr.Weibull(2, 100), age_kept={"service": 0.25})
        >>> pr.path_loglikelihood(process, data).eval().round(6)
        array([-13.444284])
        """
        new = replace(read_actions(df, (subject, time, action), self), planned=bool(planned))
        actions = new if self.actions is None else self.actions + new
        refuse_repeats(actions, self.subjects)
        return replace(self, actions=actions).split_at_actions()

    def assign(self, **values: Any) -> Self:
        """Set covariates for a scenario, such as everyone treated.

        Parameters
        ----------
        **values
            For each covariate, one value, or a function of the table of covariates.

        Examples
        --------
        >>> data = pr.EventData.from_intervals(pr.load_data("cgd"))
        >>> scenario = data.assign(treat=1, decades=lambda table: table["age"] / 10)
        """
        covariates = self.covariates
        for name, value in values.items():
            if name == self.covariates.subject_column or (name == "state" and self.states):
                raise ValueError(
                    f"{name!r} is not a covariate. For other subjects or first states, pass a "
                    "prediction a table with that column as data=."
                )
            if not callable(value) and (np.ndim(value) or isinstance(value, Mapping)):
                raise TypeError(
                    f"{name} must be one value or a function of the covariates, because the order "
                    "of an array's rows cannot be checked. Join a table by id with subjects=."
                )
            covariates = covariates.assign(name, value)
        return replace(self, covariates=covariates)

    def has_column(self, name: str) -> bool:
        """Tell whether a name is a covariate or stands for the subject.

        :meta private:
        """
        covariates = self.covariates
        is_id = name in ("subject", covariates.subject_column)
        return is_id or covariates.header(name) in covariates.frame

    def labels(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """Give each row's position among a column's labels (-1 if missing), and the labels.

        :meta private:
        """
        if column in ("subject", self.covariates.subject_column):
            return self.rows.subject, self.subjects
        return self.covariates.labels(column, self.rows, self.subjects)

    def groups(self, by: str | None, of_rows: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Give each subject's position among the labels of `by`, or each row's, and the labels.

        :meta private:
        """
        if not isinstance(by, str | None):
            raise TypeError("by= takes one column. To cross two, add their pair with assign().")
        if by is None:
            return np.zeros(len(self.rows if of_rows else self.subjects), np.int64), np.zeros(1)
        codes, labels = self.labels(by)
        problems = Problems(self.subjects)
        problems.add(
            "no single group",
            (codes < 0) | (changes(codes) & ~changes(self.rows.subject) & (not of_rows)),
            self.rows.subject,
            lambda i: f"has a missing {'' if of_rows else 'or changing '}value of {by!r}",
            f"by= needs a column with one value for each {'row' if of_rows else 'subject'}.",
        )
        problems.raise_if_any()
        present, group = np.unique(
            codes if of_rows else codes[self.rows.first], return_inverse=True
        )
        return group, labels[present]

    def coords(self, *columns: str) -> dict[str, list[Any]]:
        """List the subjects and the labels of some columns, for ``pm.Model(coords=...)``.

        Labels are sorted, except that a categorical keeps all its levels in their declared order.

        Examples
        --------
        >>> pr.EventData.from_intervals(pr.load_data("cgd")).coords("treat")["treat"]
        [0, 1]
        """
        return {column: self.labels(column)[1].tolist() for column in ("subject", *columns)}

    @property
    def exploded(self) -> np.ndarray:
        """The subjects whose simulation was stopped at the ceiling on events."""
        return self.subjects[self.enrolment.exploded]

    def to_frame(self) -> pd.DataFrame:
        """Give one row per (start, stop], as `from_intervals` reads it.

        Where they were given, ``state``, ``last_event``, ``prior_events`` and ``follow_up`` are
        columns of those names, and one event's count is ``prior_events:<event>``. Index events and
        tied events are rows of length 0, beside a column ``index_event`` or ``ties``. So the table
        can be merged, or saved as a file, and read back. Columns that no model may read, such as
        the costs in a log of events, are left out, as are actions. Visits, counts and bounds are
        given as their own constructors read them.

        Examples
        --------
        >>> pr.EventData.from_intervals(pr.load_data("valveSeat")).to_frame().shape
        (89, 4)
        """
        return to_frame(self)

    def summary(self, by: str | None = None, targets: summaries.Targets = None) -> pd.DataFrame:
        """Count the subjects, the events and the time at risk, and give the crude rates.

        Parameters
        ----------
        by : str, optional
            A column. If it changes within a subject, each row counts under the value it has.
        targets : dict, optional
            The state that an event leads to, for data with no states. See `aalen_johansen`.

        Returns
        -------
        pandas.DataFrame
            Columns ``subjects``, ``events``, ``time_at_risk`` and ``rate``, for each event. The
            index also has any `by`, and the state if subjects are at risk in several.

        Examples
        --------
        >>> pr.EventData.from_intervals(pr.load_data("cgd")).summary(by="treat")
                         subjects  events  time_at_risk      rate
        treat event...
        0     infection        65      56       18524.0  0.003023
        1     infection        63      20       18953.0  0.001055
        """
        return summaries.summary(self, by, targets)

    def transitions(self, targets: summaries.Targets = None) -> pd.DataFrame:
        """Count the events by the state that they leave, in rows, and the state that they enter.

        Events that leave the state as it is are on the diagonal. An event that no row ever follows
        has a column of its own, unless its name or `targets` says where it leads. For visits, it
        counts the pairs of labels at one visit and the next.

        Examples
        --------
        >>> pr.EventData.from_intervals(pr.load_data("bosms3"), state="state").transitions()
        target  well  bos  dead
        source...
        well       0  103    29
        bos        0    0    68
        """
        return summaries.transitions(self, targets)

    def _description(self) -> list[list[str]]:
        rows = self.rows
        counts = np.bincount(rows.event[rows.event != NO_EVENT], minlength=len(self.events))
        events = [f"{name} ({n:,})" for name, n in zip(self.events, counts, strict=True)]
        lines = {
            "subjects": f"{len(self.subjects):,}",
            "events": ", ".join(events[:12]) + (", ..." if len(events) > 12 else "") or "none",
            "seen": self.seen.description(self.events) if self.seen else "",
            "actions": self.actions.description() if self.actions is not None else "",
            "time at risk": f"{(rows.stop - rows.start).sum():,.6g} {self.axis.unit or ''}".strip(),
            "late entries": f"{(rows.start[rows.first] > 0).sum() or ''}",
            "states": ", ".join(self.states),
            "covariates": ", ".join(map(str, self.covariates.frame.columns)),
            "exploded": listing(self.exploded),
        }
        lines["events"] *= self.seen is None
        return [[name, text] for name, text in lines.items() if text]

    def __repr__(self) -> str:
        return "EventData" + "".join(f"\n  {name}: {text}" for name, text in self._description())

    def _repr_html_(self) -> str:
        return html_table("EventData", self._description())
