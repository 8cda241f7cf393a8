"""Simulating records that a death cut short."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_mean, event_counts, intervals, windows

import pymc_recurrent as pr


def test_a_record_cut_by_death_is_simulated_on_its_planned_window():
    process = pr.MultiState([pr.Clock("death", pr.Exponential(rate=1), "alive", "dead")])
    ends = np.random.default_rng(0).uniform(1, 3, 10_000)
    frame = pr.simulate(process, windows(10_000, ends), 1).to_frame()
    for options in ({}, {"follow_up": "follow_up"}):
        data = pr.EventData.from_intervals(frame, **options)
        again = pr.simulate(process, data, 2)
        assert event_counts(again).mean() == pytest.approx(event_counts(data).mean(), abs=0.015)
        assert again.to_frame().equals(pr.simulate(process, data, 2).to_frame())
    np.testing.assert_array_equal(again.to_frame()["follow_up"], ends)


N = 20_000
RNG = np.random.default_rng(0)
AGE, ARM, LOSS = RNG.uniform(40, 80, N), np.arange(N) % 2, RNG.exponential(10, N)
DEATH = pr.MultiState(
    [pr.Clock("death", pr.Exponential(rate=0.15), target="dead", log_hr=0 * pr.col("x"))]
)


def observed(start, end, x=0, **options):
    death = start + np.random.default_rng(1).exponential(1 / 0.15, N)
    frame = pd.DataFrame({"id": range(N), "start": start, "stop": np.minimum(death, end), "x": x})
    frame = frame.assign(event=np.where(death < end, "death", None), planned=end)
    return pr.EventData.from_intervals(frame, last_event=0, **options)


@pytest.mark.parametrize(
    ("start", "end", "x"),
    [
        (AGE, AGE + 5, 0),
        (AGE, AGE + np.minimum(LOSS, 5), 0),
        (AGE, AGE + LOSS, 0),
        (AGE / 8, 11 + 0 * AGE, 0),
        (AGE / 8, np.minimum(AGE / 8 + LOSS, 11), 0),
        (0 * AGE, 1 + 9.0 * ARM, ARM),
        (AGE, AGE + 1 + 9 * ARM, ARM),
        (AGE, np.minimum(AGE + 10, 81), 0),
        (0 * AGE, AGE / 4 - 9, AGE),
        (0 * AGE, np.minimum(AGE / 4 - 9, LOSS), AGE),
        (0 * AGE, 1 + abs(AGE - 60) / 2, AGE),
        (0 * AGE, 1000 + 0 * AGE, 0),
    ],
    ids=[
        "fixed length",
        "with losses",
        "only losses",
        "common end",
        "end and losses",
        "arms",
        "both",
        "a length or an age",
        "a registry",
        "a registry with losses",
        "longest at both extremes",
        "all died",
    ],
)
def test_follow_up_is_inferred_from_how_records_were_censored(start, end, x):
    again = pr.simulate(DEATH, observed(start, end, x), 2)
    chance = -np.expm1(-0.15 * (end - start))
    for arm in (ARM == 0, ARM == 1):
        error = np.sqrt(2 * (chance * (1 - chance))[arm].sum())
        assert abs(event_counts(again)[arm].sum() - chance[arm].sum()) <= 3 * error
    if chance.max() < 1 and (np.ptp(end - start) < 1e-9 or np.ptp(end) == 0):
        np.testing.assert_allclose(again.to_frame()["follow_up"], end)


@pytest.mark.parametrize("design", ["registry", "late entry"])
def test_the_ends_of_small_tables_have_no_bias(design):
    errors = []
    for rng in map(np.random.default_rng, range(60)):
        year, loss = rng.uniform(0, 10, 300), rng.exponential(8, 300)
        start = 0 * year if design == "registry" else year
        end = start + (np.minimum(10.5 - year, 3 * loss) if design == "registry" else loss)
        death = start + rng.exponential(1 / 0.15, 300)
        frame = pd.DataFrame({"start": start, "stop": np.minimum(death, end), "x": year})
        frame = frame.assign(id=range(300), event=np.where(death < end, "death", None))
        data = pr.EventData.from_intervals(frame, last_event=0)
        drawn = pr.simulate(DEATH, data, 1).to_frame()["follow_up"]
        errors.append((np.exp(-0.15 * (drawn - start)) - np.exp(-0.15 * (end - start))).mean())
    assert_mean(errors, 0, 3)


def test_a_few_records_show_a_length_of_follow_up():
    rows = [("A", 40, 42, "death"), ("B", 60, 65, None), ("C", 70, 75, None), ("D", 9, 14, None)]
    again = pr.simulate(DEATH, intervals(*rows, last_event=0).assign(x=0), 1)
    np.testing.assert_allclose(again.to_frame()["follow_up"], [45, 65, 75, 14])
