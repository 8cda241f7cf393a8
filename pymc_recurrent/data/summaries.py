"""Tables that describe the data: events and time at risk, and moves between states."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymc_recurrent.data.moves import UNKNOWN, moves_of
from pymc_recurrent.data.rows import NO_EVENT
from pymc_recurrent.data.sightings import Counts, Visits, require_exact_times, spread_out

if TYPE_CHECKING:
    from pymc_recurrent.data.event_data import EventData

type Targets = Mapping[str, str | None] | None


def summary(data: "EventData", by: str | None, targets: Targets) -> pd.DataFrame:
    """Compute `EventData.summary`."""
    if isinstance(data.seen, Counts):
        data = spread_out(data)
    require_exact_times(data, "A summary", "Use data.transitions().")
    moves, rows = moves_of(data, targets or {}), data.rows
    group, labels = data.groups(by, of_rows=True)
    columns = {"group": group, "state": moves.source, "event": rows.event, "subject": rows.subject}
    frame = pd.DataFrame(columns | {"time": rows.stop - rows.start})[~moves.over]
    at_risk = frame.groupby(["group", "state"]).agg(
        subjects=("subject", "nunique"), time_at_risk=("time", "sum")
    )
    events = frame[frame["event"] != NO_EVENT].groupby(["group", "state", "event"]).size()
    # Each group has a row for every event that any group has in that state.
    kinds = events.index.to_frame(index=False)[["state", "event"]].drop_duplicates()
    if len(moves.states) == 1:
        kinds = pd.DataFrame({"state": 0, "event": np.arange(len(data.events))})
    table = at_risk.reset_index().merge(kinds, how="left").fillna({"event": NO_EVENT})
    table = table.astype({"event": int}).set_index(["group", "state", "event"]).sort_index()
    table.insert(1, "events", events.reindex(table.index, fill_value=0))
    table["rate"] = table["events"] / table["time_at_risk"]
    levels: list[Any] = [labels, np.array(moves.states), np.array([*data.events, None])]
    named = [own[table.index.get_level_values(k)] for k, own in enumerate(levels)]
    table.index = pd.MultiIndex.from_arrays(named, names=[by, "state", "event"])
    unused = [k for k, used in enumerate([by, frame["state"].nunique() > 1]) if not used]
    return table.droplevel(unused)


def transitions(data: "EventData", targets: Targets) -> pd.DataFrame:
    """Compute `EventData.transitions`."""
    if isinstance(visits := data.seen, Visits):
        pairs = np.zeros((len(visits.labels),) * 2, np.int64)
        np.add.at(pairs, (visits.label[~visits.last], visits.label[~visits.first]), 1)
        ends = (pd.Index(visits.labels, name=name) for name in ("source", "target"))
        return pd.DataFrame(pairs, *ends)[pairs.any(1)]
    require_exact_times(data, "A table of moves", "Use data.summary().")
    moves, event = moves_of(data, targets or {}), data.rows.event
    size, happened = len(moves.states), event != NO_EVENT
    target = np.where(moves.target == UNKNOWN, size + event, moves.target)
    counts = np.zeros((size, size + len(data.events)), np.int64)
    np.add.at(counts, (moves.source[happened], target[happened]), 1)
    names = [
        *moves.states,
        *(f"after {name}" if name in moves.states else name for name in data.events),
    ]
    table = pd.DataFrame(
        counts, pd.Index(moves.states, name="source"), pd.Index(names, name="target")
    )
    # States come in the order in which subjects tend to reach them.
    order = pd.Series(data.rows.start).groupby(moves.source).mean().sort_values(kind="stable").index
    columns = pd.unique(np.concatenate([order, np.arange(size), np.flatnonzero(counts.any(0))]))
    return table.iloc[order[moves.has(~moves.over)[order]], columns]
