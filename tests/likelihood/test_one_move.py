"""Integrals over the time of one unseen move, against SciPy's quadrature."""

import numpy as np
import pytensor.tensor as pt
import pytest
from helpers import (
    BACKENDS,
    assert_mean,
    fixed_model,
    loglik,
    rate,
    read,
    times,
    value_and_gradient,
    visits,
)
from scipy import integrate, stats
from unseen_cases import ILLNESS, customers

import pymc_recurrent as pr
from pymc_recurrent import shortcuts


def over_quantiles(law, function, start, stop):
    """Integrate against a law's density. In its quantiles, no shape makes a peak or a pole."""
    ends = law.cdf([start, stop])
    return integrate.quad(lambda p: function(law.ppf(p)), *ends, epsabs=0, epsrel=1e-11)[0]


def dropout(buying, leaving, **options):
    clocks = [
        pr.Clock("purchase", buying, "active", **options),
        pr.Clock("dropout", leaving, "active", "gone", hidden=True),
    ]
    return pr.MultiState(clocks)


@pytest.mark.parametrize("shape", [0.05, 0.1, 0.3, 1, 20, 150, 3000])
@np.errstate(over="ignore")
def test_a_dropout_of_any_shape(shape):
    law = stats.weibull_min(shape, scale=3)

    def chance(last):
        left = over_quantiles(law, lambda t: np.exp(-0.5 * t), last, 40)
        return left + law.sf(40) * np.exp(-20)

    found = loglik(customers(leave=pr.Weibull(shape, 3)), times({1: [], 2: [1, 2]}, 40))
    np.testing.assert_allclose(found, np.log([chance(0), chance(2) / 4]), rtol=0, atol=1e-6)


@pytest.mark.parametrize("buy", [0.01, 5, 2000])
def test_a_customer_who_buys_at_any_rate(buy):
    silence = np.exp(-(buy + 0.1) * 9)
    expected = np.log(buy * (silence + 0.1 / (buy + 0.1) * (1 - silence))) - buy - 0.1
    assert loglik(customers(buy), times([1], 10)).item() == pytest.approx(expected, abs=1e-6)


def test_a_narrow_peak_between_the_nodes_is_found():
    peak = stats.norm(6.3, 0.004)
    buying = pr.Custom(lambda age: pt.log(0.1 + 200 * pt.exp(-pt.square((age - 6.3) / 0.004) / 2)))

    def quiet(t):
        return np.exp(-0.3 * t - 0.8 * np.sqrt(2 * np.pi) * peak.cdf(t))

    left = 0.2 * integrate.quad(quiet, 0, 10, points=[6.28, 6.3, 6.32], epsrel=1e-11)[0]
    found = loglik(dropout(buying, rate(0.2)), times([], 10))
    assert found.item() == pytest.approx(np.log(left + quiet(10)), abs=1e-6)


@pytest.mark.parametrize("shapes", [(0.15, 0.4), (0.3, 12), (40, 2)])
def test_competing_risks_at_visits(shapes):
    laws = [stats.weibull_min(shape, scale=2) for shape in shapes]
    hazards = {f"well_{x}": pr.Weibull(shape, 2) for x, shape in zip("ab", shapes, strict=True)}
    process = pr.MultiState.from_moves({"well": ["a", "b"]}, hazards)
    data = visits((1, 0, "well"), (1, 30, "a"), (2, 0, "well"), (2, 1, "well"), (2, 30, "b"))
    expected = (
        over_quantiles(laws[0], laws[1].sf, 0, 30),
        over_quantiles(laws[1], laws[0].sf, 1, 30),
    )
    np.testing.assert_allclose(loglik(process, data), np.log(expected), rtol=0, atol=1e-6)


HISTORIES = {
    "excitation": lambda: pr.MultiState(
        [
            pr.Clock("purchase", rate(0.3), "active"),
            pr.Clock("purchase", pr.Excitation(0.6, 1.5), "active"),
            pr.Clock("dropout", pr.Gamma(2, 0.4), "active", "gone", hidden=True),
        ]
    ),
    "repairs": lambda: dropout(pr.Weibull(2, 3), rate(0.2), time_scale=pr.VirtualAge(0.4)),
    "breaks": lambda: dropout(
        pr.PiecewiseConstant([0.1, 2, 0.3], [0.7, 2.2]), pr.PiecewiseConstant([0.3, 0.05], [5])
    ),
    "a switch that restarts one of two causes": lambda: pr.MultiState(
        [
            pr.Clock("purchase", pr.Weibull(1.5, 2), "keen"),
            pr.Clock("purchase", pr.Gamma(1.7, 0.6), "calm", log_hr=0.3 * pr.count()),
            pr.Clock("purchase", pr.Gompertz(0.1, 0.2), "calm", time_scale="calendar"),
            pr.Clock("leaves", pr.LogLogistic(2, 6), "calm", "gone", time_scale="enabled"),
            pr.Clock("settles", pr.LogNormal(1, 0.7), "keen", "calm", hidden=True),
        ],
        initial="keen",
        frailty=pr.GammaFrailty(0.4, "purchase"),
    ),
    "a switch of rate": lambda: pr.MultiState(
        [
            pr.Clock("purchase", pr.Weibull(1.5, 2), "keen"),
            pr.Clock("purchase", pr.Gompertz(0.1, 0.2), "calm", time_scale="calendar"),
            pr.Clock("settles", pr.LogNormal(1, 0.7), "keen", "calm", hidden=True),
        ],
        initial="keen",
        frailty=pr.GammaFrailty(0.4 * pt.exp(pr.col("x")), "purchase"),
    ),
}


@pytest.mark.parametrize("name", HISTORIES)
def test_it_gives_what_whole_paths_give(name):
    data = times({1: [], 2: [1, 1.4, 4], 3: [9.5]}, 10, "purchase")
    data = read(data.to_frame().eval("x = id - 2"))
    found = loglik(HISTORIES[name](), data)
    with shortcuts.turned_off():
        np.testing.assert_allclose(found, loglik(HISTORIES[name](), data), rtol=0, atol=1e-6)


def test_clocks_that_are_scored_as_one_keep_their_events():
    clocks = [pr.Clock(x, pr.Weibull(1 + k, 4), "active") for k, x in enumerate("pqr")]
    process = pr.MultiState(
        [*clocks, pr.Clock("dropout", pr.Weibull(2, 5), "active", "gone", hidden=True)]
    )
    log = {"id": [1, 1, 2, 2, 3], "time": [1, 2, 0.5, 3, 1], "event": list("rpqpr")}
    data = pr.EventData.from_events(log, end=4, subjects={"id": [1, 2, 3]})
    found = loglik(process, data)
    with shortcuts.turned_off():
        np.testing.assert_allclose(found, loglik(process, data), rtol=0, atol=1e-6)


def illness(onset, death, direct=0.0):
    hazards = {"well_ill": onset, "well_dead": rate(direct), "ill_dead": death}
    return pr.MultiState.from_moves(ILLNESS, hazards)


@pytest.mark.parametrize("shape", [0.1, 0.3, 5, 20, 100, 2000])
@np.errstate(over="ignore")
def test_an_onset_of_any_shape_that_restarts_a_clock(shape):
    onset, death = stats.weibull_min(shape, scale=0.3), stats.weibull_min(0.7, scale=2)
    data = visits((1, 0, "well"), (1, 2, "ill"), (2, 0, "well"), (2, 8, "dead"), exact="dead")
    expected = (
        over_quantiles(onset, lambda t: death.sf(2 - t), 0, 2),
        over_quantiles(onset, lambda t: death.pdf(8 - t), 0, 4)
        + over_quantiles(death, lambda t: np.exp(onset.logpdf(8 - t)), 0, 4),
    )
    found = loglik(illness(pr.Weibull(shape, 0.3), pr.Weibull(0.7, 2)), data)
    np.testing.assert_allclose(found, np.log(expected), rtol=0, atol=1e-6)


@pytest.mark.parametrize("shape", [0.1, 0.3, 5, 100, 2000])
@np.errstate(over="ignore")
def test_a_restarted_clock_of_any_shape(shape):
    """A direct death also explains the record, so a peak that no node shows looks harmless."""
    death = stats.weibull_min(shape, scale=1.3)
    after_illness = over_quantiles(death, lambda t: 0.3 * np.exp(-0.5 * (6 - t)), 0, 5)
    data = visits((1, 0, "well"), (1, 1, "well"), (1, 6, "dead"), exact="dead")
    found = loglik(illness(rate(0.3), pr.Weibull(shape, 1.3), 0.2), data).item()
    assert found == pytest.approx(np.log(after_illness + 0.2 * np.exp(-3)), abs=1e-6)


@pytest.mark.parametrize(("shape", "shift"), [(1.5, 1e-5), (100, 0.02)])
def test_a_forecast_ages_from_each_time_that_the_onset_may_have(shape, shift):
    """A sharp onset may `shift` to the nearest node of the fixed rule. They are 0.04 apart."""
    onset, death = stats.weibull_min(shape, scale=0.9), stats.weibull_min(2, scale=3)
    alive, later = (over_quantiles(onset, lambda t, x=x: death.sf(x - t), 0, 2) for x in (2, 3))
    process = illness(pr.Weibull(shape, 0.9), pr.Weibull(2, 3))
    data = visits((1, 0, "well"), (1, 2, "ill"), exact="dead")
    found = pr.forecast(horizon=1, **fixed_model(process, data))["state_probability"]
    # Here a chance changes by 0.16 for each unit of the onset's time.
    assert found.sel(state="ill").mean() == pytest.approx(later / alive, abs=0.16 * shift)


def test_breaks_on_the_time_since_an_unseen_move():
    hazards = {
        "well_ill": rate(0.3),
        "well_dead": rate(0),
        "ill_dead": pr.PiecewiseConstant([2, 0.1], [0.8]),
    }
    data = visits((1, 0, "well"), (1, 2, "ill"), (1, 2.5, "dead"), exact="dead")

    def density(onset):
        age = 2.5 - onset
        dies = 2 * np.exp(-2 * age) if age <= 0.8 else 0.1 * np.exp(-1.6 - 0.1 * (age - 0.8))
        return 0.3 * np.exp(-0.3 * onset) * dies

    found = loglik(pr.MultiState.from_moves(ILLNESS, hazards), data).item()
    assert found == pytest.approx(np.log(integrate.quad(density, 0, 2, points=[1.7])[0]), abs=1e-9)


def test_breaks_that_repairs_move_are_refused():
    steps = pr.PiecewiseConstant([0.1, 2], [0.7])
    with pytest.raises(pr.DataError, match="may jump"):
        loglik(dropout(steps, rate(0.1), time_scale=pr.VirtualAge(0.4)), times([1], 10))


def test_a_frailty_is_drawn_given_each_time_that_the_move_may_have():
    """Those who left early were at risk for less time, so their frailties may be higher."""
    process = customers(3, rate(1), frailty=pr.GammaFrailty(1, "purchase"))

    def moment(k):
        def at(t):
            return np.exp(-t) * (1 + 3 * t) ** -(k + 1)

        return integrate.quad(at, 0, 4)[0] + at(4)

    found = pr.frailties(**fixed_model(process, times([], 4), 3000)).squeeze()
    assert_mean(found, moment(1) / moment(0))


@pytest.mark.slow
@pytest.mark.parametrize("mode", BACKENDS)
def test_the_gradient_follows_steps_that_are_learned(mode):
    def build(theta):
        frailty = pr.LogNormalFrailty(theta[2], "purchase")
        return customers(theta[0], pr.Weibull(theta[1], 3), frailty=frailty)

    data = times({1: [], 2: [1, 2]}, 10)
    function = value_and_gradient(build, data, 3, mode)
    for point in np.array([[0.5, 0.3, 0.7], [8, 15, 0.2]]):
        value, gradient = function(point)
        assert value == pytest.approx(loglik(build(point), data).sum(), abs=1e-9)
        for step in np.diag(1e-4 * point):
            ahead, behind = (loglik(build(point + k * step), data).sum() for k in (1, -1))
            assert gradient @ step == pytest.approx((ahead - behind) / 2, rel=1e-3)


def negative_power(leave, power=-2):
    return customers(0.5, leave, frailty=pr.GammaFrailty(1.5, power={"dropout": power}))


@pytest.mark.parametrize(
    ("leave", "law"),
    [
        (pr.LogNormal(2, 0.6), stats.lognorm(0.6, scale=np.exp(2))),
        (pr.Weibull(2, 0.6), stats.weibull_min(2, scale=0.6)),
        (rate(2), stats.expon(scale=0.5)),
    ],
)
def test_a_negative_power_of_a_frailty_may_have_no_mean(leave, law):
    """The lowest frailties leave at once, so the density of the time has a pole at 0."""

    def quiet(u):
        def stays(t):
            return np.exp(u**-2 * law.logsf(t) - 0.5 * u * t)

        # The chance of no purchase is 1 less that of a first one, before the dropout.
        return 1 - 0.5 * u * integrate.quad(stays, 0, 10, points=[1e-4, 0.01, 0.3, 2])[0]

    expected = np.log(over_quantiles(stats.gamma(1 / 1.5, scale=1.5), quiet, 0, np.inf))
    assert loglik(negative_power(leave), times([], 10)).item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
def test_its_gradient_is_finite_where_an_exposure_underflows():
    def build(theta):
        return negative_power(pr.LogNormal(theta[0], theta[1]), theta[2])

    function = value_and_gradient(build, times([], 10), 3)
    assert all(np.isfinite(function(np.array([2, x, -2]))[1]).all() for x in (0.05, 0.6, 5))
