"""One random history, written in every layout, library and unit, is read the same."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import pymc_recurrent as pr

STATES = ["1", "2", "on test"]
LIBRARIES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "pyarrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}
HOUR = 3600 * 10**9
# The history is in ticks of a quarter of the unit, or of the whole of a nanosecond.
TICKS = {"ns": 1, "us": 250, "s": 250_000_000, "h": HOUR // 4, "weeks": 42 * HOUR}
TICKS |= {"years": 8766 * HOUR // 4}
CLOCKS = [("numbers", "km"), ("ages", "years")]
CLOCKS += [(kind, unit) for kind in ("dates", "zoned", "text", "durations") for unit in TICKS]


def history(rng):
    """Give one row per stay, in ticks. The last stay of each subject is censored."""
    stays = []
    for subject in 2**60 + rng.permutation(6):
        now, state, began = 0, rng.choice(STATES), rng.integers(1, 40)
        for left in range(rng.integers(0, 5), -1, -1):
            stop = now + rng.integers(2, 9)
            target = rng.choice([s for s in STATES if s != state]) if left else None
            stays.append((subject, began, now, stop, state, target, left and f"{state}_{target}"))
            now, state = stop, target
    columns = ["id", "began", "start", "stop", "state", "to", "event"]
    return pd.DataFrame(stays, columns=columns).replace({"event": {0: None}}).astype({"to": object})


def written(ticks, began, kind, unit):
    """Write times on a kind of clock, for subjects whose time 0 is at `began`."""
    if kind in ("numbers", "ages"):
        return ticks / 4 + (began * 1.1 if kind == "ages" else 0)
    if kind == "durations":
        return pd.to_timedelta(ticks * TICKS[unit], "ns")
    dates = pd.Timestamp("2001-03-04") + pd.to_timedelta((ticks + began) * TICKS[unit], "ns")
    if kind == "zoned":
        return dates.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    return dates.map(pd.Timestamp.isoformat) if kind == "text" else dates


def layouts(stays, kind, unit, table):
    def time(frame, ticks):
        return written(frame[ticks], frame["began"], kind, unit)

    last, first = stays[stays["event"].isna()], stays[stays["start"] == 0]
    people = table(pd.DataFrame({"id": first["id"], "zero": time(first, "start")}))
    options = {"unit": unit, "origin": "zero", "subjects": people}
    rows = stays[["id", "state", "event"]].assign(start=time(stays, "start"))
    rows["stop"] = time(stays, "stop")
    yield pr.EventData.from_intervals(table(rows), state="state", **options)
    yield pr.EventData.from_events(table(rows[["id", "stop", "event"]]), time="stop", **options)

    ends = pd.DataFrame({"id": last["id"], "end": time(last, "stop")})
    listed = table(ends.merge(first[["id"]].assign(zero=time(first, "start"))))
    events = table(rows[["id", "stop", "event"]].dropna())
    yield pr.EventData.from_events(events, time="stop", end="end", **options | {"subjects": listed})

    entered = rows[["id", "state"]].assign(time=rows["start"])
    closing = last[["id", "state"]].assign(time=time(last, "stop"))
    yield pr.EventData.from_states(table(pd.concat([entered, closing])), **options)

    long = rows.merge(pd.DataFrame({"to": STATES}), how="cross").query("state != to")
    long = long.assign(status=long.pop("event") == long["state"] + "_" + long["to"])
    yield pr.EventData.from_transitions(
        table(long), start="start", stop="stop", source="state", **options
    )

    plain = "numbers" if kind in ("numbers", "ages") else "durations"
    gaps = stays[["id", "state", "event", "start"]].assign(
        gap=written(stays["stop"] - stays["start"], 0, plain, unit)
    )
    yield pr.EventData.from_gaps(table(gaps), order="start", state="state", unit=unit)

    own = stays.assign(time=written(stays["stop"], 0, plain, unit)).groupby("id")
    yield pr.EventData.from_times(
        {who: list(x["time"])[:-1] for who, x in own},
        {who: list(x["time"])[-1] for who, x in own},
        {who: list(x["event"])[:-1] for who, x in own},
        unit=unit,
    )


@pytest.mark.parametrize(("kind", "unit"), CLOCKS)
def test_every_layout_library_and_unit_gives_the_same_history(kind, unit):
    rng = np.random.default_rng(CLOCKS.index((kind, unit)))
    stays = history(rng)
    expected = stays.sort_values(["id", "start"])
    for library in LIBRARIES.values():

        def table(frame, library=library):
            return library(frame.sample(frac=1, random_state=rng).reset_index(drop=True))

        for data in layouts(stays, kind, unit, table):
            frame = data.to_frame()
            assert frame["id"].tolist() == expected["id"].tolist()
            assert frame["event"].fillna("").tolist() == expected["event"].fillna("").tolist()
            for name in ("start", "stop"):
                assert (
                    frame[name].tolist() == (expected[name] / (1 if unit == "ns" else 4)).tolist()
                )
            if data.states:
                assert frame["state"].tolist() == expected["state"].tolist()
