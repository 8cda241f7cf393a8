"""Tables as people keep them give the clean table's result, or a message with the remedy."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytensor.tensor as pt
import pytest
from helpers import CLEAN, from_events, loglik, read
from reference_cases import table

import pymc_recurrent as pr

PROCESS = pr.GapTime(pr.Weibull(2, 4), 0.3 * pr.col("x"))
EXPECTED = [
    np.log(2 / 8 * 3 / 8) + 0.3 - np.exp(0.15) * 29 / 16,
    -np.exp(0.3) * 49 / 16,
    np.log(4 / 8 * 2 / 8) + 1.2 - np.exp(0.6) * 20 / 16,
]
SUBJECTS = pd.DataFrame({"id": [10, 1, 2], "x": [2, 0.5, 1], "end": [6, 9, 7]})
LOG = pd.DataFrame({"id": [1, 1, 10, 10], "time": [2, 5, 4, 6], "event": "leak"})
BEGAN = pd.Timestamp("2021-03-25") + pd.to_timedelta(CLEAN["id"] % 3, "D")


def with_times(convert):
    return CLEAN.assign(start=convert(CLEAN["start"]), stop=convert(CLEAN["stop"]))


def dates(days):
    return BEGAN + pd.to_timedelta(days, "D")


def instants(days):
    """These cross the change to summer time."""
    return dates(days).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")


def events_as(yes, no):
    return CLEAN.assign(event=[yes if happened else no for happened in CLEAN["event"]])


SAME = {
    "clean": lambda: read(CLEAN),
    "nullable": lambda: read(events_as(True, None).convert_dtypes()),
    "arrow types": lambda: read(events_as("leak", None).convert_dtypes(dtype_backend="pyarrow")),
    "categorical": lambda: read(events_as("leak", None).astype("category")),
    "id in the index": lambda: read(CLEAN.set_index("id")),
    "repeated index": lambda: read(CLEAN.set_axis([7] * 6)),
    "polars": lambda: read(pl.from_pandas(events_as("leak", None))),
    "lazy polars": lambda: read(pl.from_pandas(CLEAN).lazy()),
    "pyarrow": lambda: read(pa.Table.from_pandas(events_as(True, False))),
    "shuffled": lambda: read(CLEAN.sample(frac=1, random_state=1)),
    "empty rows": lambda: read(CLEAN.reindex([0, 1, 20, 2, 3, 4, 5, 21])),
    "unused columns": lambda: read(CLEAN.assign(note=[None, "a", [1], 2, np.nan, ""])),
    "all text": lambda: read(CLEAN.astype(str)),
    "padded text": lambda: read(CLEAN.map(lambda cell: f" {cell} ")),
    "accented ids": lambda: read(CLEAN.assign(id=["a\u00e9", "ae\u0301", "aé ", "b", "ç", "ç"])),
    "float events": lambda: read(events_as(1.0, 0.0)),
    "boolean text": lambda: read(events_as("TRUE", "false")),
    "mixed case": lambda: read(CLEAN.assign(event=["Leak", " leak", "", None, "LEAK ", "leak"])),
    "R's coding": lambda: read(events_as(2, 1), censored=1),
    "a censoring word": lambda: read(events_as("leak", " Censored"), censored="censored"),
    "codes": lambda: read(events_as(7, 9), codes={7: "leak"}, censored=[9]),
    "datetimes": lambda: read(with_times(dates), unit="D"),
    "dates": lambda: read(with_times(lambda days: dates(days).dt.date), unit="D"),
    "ISO text": lambda: read(
        with_times(lambda days: dates(days).dt.strftime("%Y-%m-%d")), unit="D"
    ),
    "month names": lambda: read(with_times(lambda d: dates(d).dt.strftime("%d%b%Y")), unit="D"),
    "invisible marks": lambda: read(
        CLEAN.assign(event=["a b", "a\u00a0 b", "", None, "a b\u200b", "a b"])
    ),
    "time zones": lambda: read(with_times(instants), unit="D"),
    "ISO text with offsets": lambda: read(
        with_times(lambda d: instants(d).map(dt.datetime.isoformat)), unit="D"
    ),
    "polars time zones": lambda: read(pl.from_pandas(with_times(instants)), unit="D"),
    "polars dates": lambda: read(pl.from_pandas(with_times(lambda d: dates(d).dt.date)), unit="D"),
    "arrow timestamps": lambda: read(
        with_times(instants).convert_dtypes(dtype_backend="pyarrow"), unit="D"
    ),
    "durations": lambda: read(with_times(lambda hours: pd.to_timedelta(hours, "h")), unit="h"),
    "an origin column": lambda: read(
        with_times(dates).assign(began=BEGAN), unit="D", origin="began"
    ),
    "a covariate table": lambda: read(
        CLEAN.drop(columns="x"), subjects=SUBJECTS.astype({"id": str})
    ),
    "a log of events": lambda: from_events(LOG, end="end", subjects=SUBJECTS),
    "a log with no event column": lambda: from_events(
        LOG[["id", "time"]], event=None, end="end", subjects=SUBJECTS
    ),
    "a log with closing rows": lambda: from_events(CLEAN.drop(columns="start"), time="stop"),
    "a log of dates": lambda: from_events(
        with_times(dates).drop(columns="start").assign(began=BEGAN),
        time="stop",
        unit="D",
        origin="began",
    ),
    "gap lengths": lambda: pr.EventData.from_gaps(CLEAN.eval("gap = stop - start")),
    "numbered gaps": lambda: pr.EventData.from_gaps(
        CLEAN.eval("gap = stop - start")[::-1], order="start"
    ),
    "measurements": lambda: read(CLEAN.drop(columns="x")).with_measurements(
        SUBJECTS.assign(time=0)
    ),
    "float32": lambda: read(
        with_times(lambda t: t + 0.1).astype({"stop": "float32"}), last_event="start"
    ),
    "lists of times": lambda: pr.EventData.from_times(
        pd.Series({1: [2, 5], 2: [], 10: [4, 6]}), SUBJECTS.set_index("id")["end"]
    ).with_measurements(SUBJECTS.assign(time=0)),
    "to_frame": lambda: read(read(CLEAN).to_frame()),
}


@pytest.mark.parametrize("form", SAME)
def test_the_same_result_as_the_clean_table(form):
    np.testing.assert_allclose(loglik(PROCESS, SAME[form]()), EXPECTED)


def changed(column, row, value):
    frame = CLEAN.astype({column: object})
    frame.loc[row, column] = value
    return frame


REFUSED = {
    "R's coding": (lambda: read(events_as(2, 1)), "Subject 1.*censored=1"),
    "a censoring word": (
        lambda: read(events_as("leak", "Censored")),
        "Subject 1.*censored='Censored'",
    ),
    "ambiguous date": (lambda: read(changed("stop", 3, "03/04/2021")), "Subject 2.*Day and month"),
    "decimal comma": (lambda: read(changed("stop", 3, "7,5")), "Subject 2.*decimal=','"),
    "comma in a covariate": (lambda: read(changed("x", 3, "1,5")), "Subject 2.*decimal=','"),
    "misspelt column": (
        lambda: read(CLEAN.rename(columns={"stop": "Stopp"})),
        "Did you mean 'Stopp'",
    ),
    "duplicate rows": (lambda: read(CLEAN.iloc[[0, 1, 1, 2]]), "Subject 1 has duplicate rows"),
    "overlap": (lambda: read(changed("start", 5, 3)), "Subject 10.*overlap"),
    "backwards": (lambda: read(changed("stop", 5, 3)), "Subject 10.*before its start"),
    "negative": (lambda: read(changed("start", 3, -1)), "Subject 2.*negative"),
    "infinite": (lambda: read(changed("stop", 3, np.inf)), "Subject 2.*infinite"),
    "missing": (lambda: read(changed("stop", 3, None)), "Subject 2.*missing time"),
    "no subject": (lambda: read(changed("id", 3, None)), "position 3.*Fill in its subject"),
    "text covariate": (lambda: read(changed("x", 3, "high")), r"Subject 2 has 'high'.*pr\.index"),
    "event at time 0": (lambda: read(changed("stop", 4, 0)), "Subject 10.*at time 0"),
    "empty": (lambda: read(CLEAN[:0]), "empty"),
    "dates without a unit": (lambda: read(with_times(dates)), "unit="),
    "events alone": (lambda: from_events(LOG, end=10), "subjects="),
    "an event after the end": (
        lambda: from_events(LOG, end=5, subjects=SUBJECTS),
        "Subject 10.*after its end",
    ),
    "an unlisted subject": (lambda: read(CLEAN, subjects=SUBJECTS[1:]), "Subject 10 is not in"),
    "a covariate of unknown timing": (
        lambda: from_events(changed("x", 1, 3).drop(columns="start"), time="stop"),
        "Subject 1 has several values of 'x'",
    ),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_clear_refusal(fault):
    build, message = REFUSED[fault]
    with pytest.raises(pr.DataError, match=message):
        loglik(PROCESS, build())


def test_the_users_frame_and_the_data_are_independent():
    frame = CLEAN.astype(float)
    original, data = frame.copy(), read(frame)
    pr.simulate(PROCESS, data.assign(x=1), 1)
    pd.testing.assert_frame_equal(frame, original)
    frame.iloc[:, :] = 0
    np.testing.assert_allclose(loglik(PROCESS, data), EXPECTED)


@pytest.mark.parametrize("kind", [str, "category"])
def test_text_covariates_work_through_index(kind):
    data = read(CLEAN.assign(arm=CLEAN["x"].map({0.5: "b", 1: " a", 2: "c"}).astype(kind)))
    assert data.coords("arm") == {"subject": [1, 2, 10], "arm": ["a", "b", "c"]}
    process = pr.GapTime(
        pr.Weibull(2, 4), 0.3 * pt.constant([1, 0.5, 2], dtype="float64")[pr.index("arm")]
    )
    np.testing.assert_allclose(loglik(process, data), EXPECTED)


def test_labels_that_look_alike_are_refused_unless_declared():
    frame = CLEAN.assign(type=CLEAN["id"].map({1: "AA", 2: "Aa", 10: "AA"}))
    with pytest.raises(pr.DataError, match="Subject 2 has type 'Aa', but others have 'AA'"):
        read(frame).coords("type")
    assert read(frame.astype({"type": "category"})).coords("type")["type"] == ["AA", "Aa"]


def test_to_frame_keeps_states_and_history_at_entry():
    frame = table("rhDNase_states.csv").assign(before=1, planned=400)
    options = {"last_event": "start", "prior_events": "before", "follow_up": "planned"}
    first = read(frame, state="state", **options).to_frame()
    pd.testing.assert_frame_equal(read(first).to_frame(), first, check_like=True)
    options = {name: name for name in options}
    pd.testing.assert_frame_equal(
        read(first, state="state", **options).to_frame(), first, check_like=True
    )


@pytest.mark.parametrize("value", [[1, 2, 3], {1: 5, 2: 6, 10: 7}])
def test_assign_refuses_values_that_it_cannot_align(value):
    with pytest.raises(TypeError, match="subjects="):
        read(CLEAN).assign(x=value)


def test_separate_censored_gaps_are_not_joined_into_one():
    gaps = pd.DataFrame({"row": [1, 2], "id": 14, "n": [1, 2], "gap": [3, 4], "event": 0, "x": 0})
    for options in ({}, {"order": "n"}):
        with pytest.raises(pr.DataError, match=r"Subject 14.*its own id"):
            pr.EventData.from_gaps(gaps, **options)
    apart = pr.EventData.from_gaps(gaps, subject="row")
    np.testing.assert_allclose(loglik(PROCESS, apart), [-9 / 16, -1])
    cut = pr.EventData.from_gaps(gaps.assign(x=[0, 1e-12]), order="n")
    assert loglik(PROCESS, cut) == pytest.approx(-49 / 16)


def test_gaps_that_all_end_in_an_event_need_no_column_for_it():
    data = pr.EventData.from_gaps(pd.DataFrame({"id": 1, "gap": [2, 3]}), event=None)
    assert loglik(pr.GapTime(pr.Weibull(2, 4)), data) == pytest.approx(-3.179624, abs=1e-6)
