"""When, and in which state, the subjects of a curve start."""

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from helpers import (
    WITH_STATE,
    MachineRules,
    fixed_model,
    illness_death,
    intervals,
    rate,
    times,
    windows,
)

import pymc_recurrent as pr


@pytest.mark.parametrize(("scale", "chance"), [("calendar", 0.269146), ("enabled", 0.569783)])
def test_curves_start_in_a_state_at_a_time(scale, chance):
    process = illness_death(rate(0.2), rate(0.1), pr.Weibull(2, 4), scale)
    fit = fixed_model(process, windows(2, 9)) | {"since": 2, "state": "ill", "times": [2, 5]}
    np.testing.assert_allclose(
        pr.state_occupancy(**fit).squeeze().T, [[0, 1, 0], [0, chance, 1 - chance]], atol=2e-6
    )
    deaths = pr.mean_cumulative(**fit).sel(event="ill_death").squeeze()
    np.testing.assert_allclose(deaths, [0, 1 - chance], atol=2e-6)
    age = np.linspace(0, 3, 3001) + 2 * (scale == "calendar")
    ill = np.trapezoid(np.exp((age[0] ** 2 - age**2) / 16), age)
    np.testing.assert_allclose(
        pr.time_in_state(**fit).squeeze()[:, 1], [0, ill, 3 - ill], atol=0.005
    )


def test_a_curve_since_a_time_reads_the_covariates_of_that_time_and_no_history():
    readings = pd.DataFrame({"id": 0, "time": [0, 0.2, 3], "x": [50, 1, 2]})
    data = times([0.1, 0.5], 4, prior_events=3).with_measurements(readings)
    fit = fixed_model(pr.CountDependent(1, 0.1, pt.log(pr.col("x"))), data)
    assert pr.mean_cumulative(times=4.1, since=0.3, **fit).item() == pytest.approx(
        10 * np.expm1(0.49)
    )
    with pytest.raises(ValueError, match="none can be before since=2"):
        pr.mean_cumulative(times=[1, 3], since=2, **fit)
    with pytest.raises(ValueError, match="no state 'ill'"):
        pr.mean_cumulative(times=3, state="ill", **fit)


@pytest.mark.parametrize("initial", ["well", None])
def test_a_state_at_late_entry_is_not_the_state_at_time_zero(initial):
    clocks = [
        pr.Clock("fall", rate(0.2), "well", "ill"),
        pr.Clock("heal", rate(0.3), "ill", "well"),
    ]
    late = intervals(("L", 2, 3, None, "ill"), **WITH_STATE)
    cohort = intervals(("A", 0, 3, None, "well"), ("L", 2, 3, None, "ill"), **WITH_STATE)
    fit = fixed_model(pr.MultiState(clocks, initial), cohort)

    def ill(**options):
        return pr.state_occupancy(times=4, **fit, **options).sel(state="ill").item()

    for options in ({"data": late}, {"by": "subject"}, *[{}] * (initial is None)):
        with pytest.raises(pr.DataError, match=r"Subject 'L'.*since=2, state='ill'.*state='well'"):
            ill(**options)
    from_well, from_ill = -0.4 * np.expm1(-2), 0.4 + 0.6 * np.exp(-1)
    assert (
        ill(data=late, since=2, state="ill") == ill(data=late, since=2) == pytest.approx(from_ill)
    )
    assert ill(data=pd.DataFrame({"state": ["ill"]}), since=2) == pytest.approx(from_ill)
    assert ill(data=late, state="well") == pytest.approx(from_well)
    if initial:
        assert ill() == pytest.approx(from_well)
    with pytest.raises(pr.DataError, match=r"Subject 'A'.*state at time 2"):
        ill(since=2)


def test_a_late_entrant_in_a_state_with_no_way_in_was_always_there():
    clocks = [pr.Clock("fall", rate(0.2), "well", "ill"), pr.Clock("die", rate(1), "ill", "dead")]
    fit = fixed_model(pr.MultiState(clocks), intervals(("L", 2, 3, None, "well"), **WITH_STATE))
    assert pr.state_occupancy(times=2, **fit).sel(state="well").item() == pytest.approx(
        np.exp(-0.4)
    )


def test_rules_start_at_since_and_choose_their_own_state():
    ruled = pr.ClockSystem({"fail": pr.Weibull(2, 4), "repair": rate(0)}, MachineRules())
    fit = fixed_model(ruled, windows(1, 1)) | {"times": 5, "since": 2}
    up = pr.state_occupancy(state="up", **fit).sel(state="up").item()
    assert up == pytest.approx(np.exp(-9 / 16))
    with pytest.raises(ValueError, match="The rules decide"):
        pr.state_occupancy(state="down", **fit)


def test_a_curve_keeps_an_index_event_only_at_time_zero():
    rows = [("A", 0, 0, "quake"), ("A", 0, 3, None), ("L", 2, 2, "quake"), ("L", 2, 3, None)]
    data = intervals(*rows, index_event=True)
    fit = fixed_model(pr.CountDependent(0.2, 0.1), data) | {"times": 5, "by": "subject"}
    np.testing.assert_allclose(
        pr.mean_cumulative(**fit).squeeze(), np.array([3, 2]) * np.expm1(0.5)
    )
    np.testing.assert_allclose(pr.mean_cumulative(since=2, **fit).squeeze(), 2 * np.expm1(0.3))


@pytest.mark.parametrize(
    "process",
    [
        pr.Hawkes(0.5, 0.4, 1),
        pr.GapTime(pr.Weibull(2, 1), 0.3 * pr.last_gap() - 0.1 * pr.count()),
        pr.MultiState([pr.Clock("e", pr.Weibull(2, 1), time_scale=pr.VirtualAge(0.5, kind=1))]),
        pr.MultiState([pr.Clock("e", pr.Weibull(2, 1), time_scale=pr.VirtualAge(0.5, kind=2))]),
        pr.MultiState([pr.Clock("e", pr.Weibull(2, 1), time_scale="accumulated", delay=0.3)]),
    ],
)
def test_no_clock_remembers_anything_from_before_since(process):
    late = intervals(("L", 4, 5, None), last_event=3, prior_events=2)
    fit = fixed_model(process, windows(1, 1)) | {"n_paths": 200, "data": late}
    np.testing.assert_allclose(
        pr.mean_cumulative(times=9, since=7, **fit), pr.mean_cumulative(times=2, **fit)
    )


@pytest.mark.parametrize(("population", "alive"), [("entry", 1 / 2), ("origin", 2 / 3)])
def test_a_subject_who_starts_at_since_is_a_late_entrant_to_its_frailty(population, alive):
    death = pr.Clock("death", rate(0.5), "alive", "dead", "calendar")
    process = pr.MultiState([death], frailty=pr.GammaFrailty(1, population=population))
    result = pr.state_occupancy(times=4, since=2, **fixed_model(process, windows(1, 1)))
    assert result.sel(state="alive").item() == pytest.approx(alive, abs=0.005)
