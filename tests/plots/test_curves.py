"""Fitted curves as bands, over the nonparametric estimate of the same quantity."""

import numpy as np
import pandas as pd
import pytest
from helpers import MachineRules, axes_of, by, fixed_model, intervals, machine, windows

import pymc_recurrent as pr


def test_bands_lie_over_the_estimate_of_the_same_quantity():
    clocks = [
        pr.Clock("visit", pr.Weibull(2, 1)),
        pr.Clock("death", pr.Weibull(2, 3), target="dead"),
    ]
    ruled = pr.ClockSystem(
        {"fail": pr.Weibull(1.5, 2), "repair": pr.Exponential(scale=1)}, MachineRules()
    )
    for process, n in [(pr.MultiState(clocks), 4000), (machine(), 4000), (ruled, 2000)]:
        fit = fixed_model(process, pr.simulate(process, windows(n, np.linspace(3, 9, n)), 1))
        for plot in (pr.plot_mean_cumulative, pr.plot_state_occupancy):
            for ax in axes_of(plot(times=np.linspace(0, 5, 6), **fit)):
                fitted, observed = (line.get_ydata()[-1] for line in ax.lines)
                assert fitted == pytest.approx(observed, rel=0.05, abs=0.03)


def test_the_hazard_plot_shows_the_hazard():
    fit = fixed_model(
        pr.GapTime(pr.Weibull(2, 4), np.log(3) * pr.col("x")), windows(2, 5, x=[0, 1])
    )
    (ax,) = axes_of(pr.plot_hazard(ages=[1, 4], **fit))
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [0.25, 1])


def test_the_hazard_plot_averages_over_every_subject():
    x = np.arange(400) % 2
    fit = fixed_model(
        pr.GapTime(pr.Weibull(1 + pr.col("x"), 1), pr.col("z")), windows(400, 5, x=x, z=x)
    )
    (ax,) = axes_of(pr.plot_hazard(ages=[1, 4], **fit))
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [0.5 + np.e, 0.5 + 4 * np.e])


def test_the_band_is_the_expected_estimate_on_the_same_risk_sets():
    rows = [("A", 0, 1, 1, 1), ("A", 1, 2, 0, 9), ("B", 1, 3, 0, 3), ("B", 4, 5, 0, 2)]
    data = intervals(*rows, columns=["id", "start", "stop", "event", "x"], last_event=0)
    fit = fixed_model(pr.CalendarTime(pr.Exponential(rate=pr.col("x"))), data)
    (ax,) = axes_of(pr.plot_mean_cumulative(times=np.arange(7), **fit))
    # Past the last record it goes on at the mean of the last rates.
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [0, 1, 7, 10, 10, 12, 17.5])
    (ax,) = axes_of(pr.plot_mean_cumulative(times=[1, 3], since=1, **fit))
    assert [line.get_ydata().tolist() for line in ax.lines] == [pytest.approx([0, 12])]


def irregular(kind, n):
    rng = np.random.default_rng(0)
    x, half = np.arange(n) % 2, np.arange(n) % 4 < 2
    frame = pd.DataFrame({"id": range(n), "start": 0.0, "stop": 4.0, "event": None, "x": x})
    rows = {
        "covariate": [frame.assign(stop=1, x=0), frame.assign(start=1, stop=4 - 2.5 * x, x=2 * x)],
        "late entry": [frame.assign(start=1 + rng.uniform(0, 2, n) * x)],
        "time off risk": [frame.assign(stop=3 - 2.5 * x), frame.assign(start=3)[half | (x == 0)]],
        "censoring": [frame.assign(stop=4 - 3 * x)],
    }
    return pr.EventData.from_intervals(pd.concat(rows[kind]), last_event="start")


@pytest.mark.parametrize("kind", ["covariate", "late entry", "time off risk", "censoring"])
def test_bands_lie_over_the_steps_on_irregular_designs(kind):
    x, frailty = pr.col("x"), pr.GammaFrailty(0.3)
    ends = [
        pr.Clock("visit", pr.Weibull(1.5, 1), log_hr=x),
        pr.Clock("death", pr.Weibull(1.5, 5), target="dead", log_hr=x),
    ]
    ruled = pr.ClockSystem(
        {"fail": pr.Weibull(1.5, 2 / (1 + 3 * x)), "repair": pr.Exponential(scale=1)},
        MachineRules(),
    )
    for process, plots in [
        (pr.GapTime(pr.Weibull(1.5, 1), x, frailty=frailty), [pr.plot_mean_cumulative]),
        (pr.MultiState(ends, frailty=frailty), [pr.plot_mean_cumulative, pr.plot_state_occupancy]),
        (machine(scale=2 / (1 + 3 * x)), [pr.plot_state_occupancy]),
        (ruled, [pr.plot_state_occupancy]),
    ]:
        fit = fixed_model(process, pr.simulate(process, irregular(kind, 3000), 1))
        for plot in plots:
            for ax in axes_of(plot(times=[0, 1.3, 2.5, 4], n_paths=5, **fit)):
                (at, fitted), steps = ax.lines[0].get_data(), ax.lines[1].get_data()
                np.testing.assert_allclose(fitted, np.interp(at, *steps), rtol=0.04, atol=0.04)


def test_the_band_does_not_follow_the_data_under_a_wrong_model():
    data = pr.simulate(pr.GapTime(pr.Weibull(1, 1)), irregular("late entry", 200), 1)
    wrong = pr.GapTime(pr.Weibull(1, 0.1), frailty=pr.GammaFrailty(1))
    (ax,) = axes_of(pr.plot_mean_cumulative(**fixed_model(wrong, data)))
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(30, rel=0.02)


def test_a_curve_has_a_key_units_and_numbers_at_risk():
    frame = pr.load_data("cgd")
    fit = fixed_model(pr.GapTime(pr.Weibull(1, 400)), pr.EventData.from_intervals(frame, unit="D"))
    (ax,) = axes_of(pr.plot_mean_cumulative(by="treat", **fit))
    key = [text.get_text() for text in ax.figure.legends[0].get_texts()]
    assert key == ["treat = 0", "treat = 1", "Observed", "Fitted, median", "89% interval"]
    assert ax.get_xlabel() == "Time (days)"
    ends = frame.groupby(["treat", "id"])["stop"].max()
    expected = [(ends[arm] >= time).sum() for arm in (0, 1) for time in ax.get_xticks()]
    assert [int(text.get_text()) for text in ax.texts] == expected


def test_a_hazard_names_its_source_and_its_time_scale():
    data = pr.EventData.from_times([1.2, 2], 8, ["fail", "repair"], unit="hours")
    ax = axes_of(pr.plot_hazard(**fixed_model(machine(), data)))[0]
    labels = ax.get_title(), ax.get_xlabel(), ax.get_ylabel()
    assert labels == ("fail, from up: Weibull", "Time in up (hours)", "Hazard (per hour)")


def test_the_hazard_by_a_column_that_changes():
    rows = [("A", 0, 1, 0, 0), ("A", 1, 2, 1, 1), ("B", 0, 3, 0, 0)]
    data = intervals(*rows, columns=["id", "start", "stop", "event", "x"])
    fit = fixed_model(pr.CalendarTime(pr.Exponential(rate=1 + pr.col("x"))), data)
    (ax,) = axes_of(pr.plot_hazard(ages=[1], by="x", **fit))
    assert [line.get_ydata()[0] for line in ax.lines] == pytest.approx([1, 2])


def test_a_hazard_follows_planned_measurements():
    plan = pd.DataFrame({"time": [0, 1, 3], "load": [1.0, 2.0, 5.0]})
    data = windows(2, 2, size=[1, 3]).with_measurements(plan, planned=True)
    fit = fixed_model(by(pr.col("load") * pr.col("size")), data, 2)
    (ax,) = axes_of(pr.plot_hazard(ages=[0.5, 1, 1.5, 2.5, 4], **fit))
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [2, 2, 4, 4, 10])
