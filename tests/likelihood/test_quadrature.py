"""Hazards that vary with calendar time inside a spell."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from helpers import (
    BACKENDS,
    PYTHON,
    UNIT,
    assert_mean,
    event_counts,
    fixed_model,
    intervals,
    loglik,
    value_and_gradient,
    windows,
)
from pytensor.graph import vectorize_graph
from scipy import integrate, special

import pymc_recurrent as pr


def season(amplitude, period=1):
    return amplitude * pt.sin(2 * np.pi * pr.time() / period)


@pytest.mark.parametrize("mode", BACKENDS)
@pytest.mark.slow
def test_a_spell_over_many_seasons(mode):
    f = value_and_gradient(lambda x: pr.CalendarTime(UNIT, season(x[0])), windows(1, 200), 1, mode)
    for amplitude in (0.0, 0.8, 3.0):
        value, slope = f([amplitude])
        assert value == pytest.approx(-200 * special.i0(amplitude), rel=1e-9)
        assert slope[0] == pytest.approx(-200 * special.i1(amplitude), rel=1e-8, abs=1e-9)


@pytest.mark.slow
def test_a_learned_period_is_resolved_however_far_it_is_from_its_prior():
    with pm.Model() as model:
        period = pm.Normal("period", 10, 0.1)
        pr.RecurrentPath("path", pr.CalendarTime(UNIT, season(1, period)), observed=windows(1, 40))
    f = model.compile_logp(model.observed_RVs)
    for period in (10, 8, 4, 2, 1, 0.5, 0.1, 0.01):
        assert f({"period": period}) == pytest.approx(-40 * special.i0(1), rel=1e-9)
    with pytest.raises(ValueError, match="changes too often"):
        f({"period": 1e-9})


END = 3650.0
# Each is a function of the mathematics, the time, a centre and a width.
FEATURES = {
    "bell": lambda m, t, c, w: 4 * m.exp(-(((t - c) / w) ** 2) / 2),
    "dip": lambda m, t, c, w: -3 * m.exp(-(((t - c) / w) ** 2) / 2),
    "expanded square": lambda m, t, c, w: 4 * m.exp((2 * c * t - t * t - c * c) / (2 * w * w)),
    "bell in log time": lambda m, t, c, w: 4 * m.exp(-((m.log(t / c) * c / w) ** 2)),
    "power of two": lambda m, t, c, w: 4 * 2.0 ** (-(((t - c) / w) ** 2)),
    "plateau": lambda m, t, c, w: 2 * (m.tanh((t - c) / w) - m.tanh((t - c) / w - 3)),
    "rational": lambda m, t, c, w: 4 * w**8 / (w**8 + (t - c) ** 8),
    "compact": lambda m, t, c, w: 4 * m.maximum(1 - ((t - c) / w) ** 2, 0) ** 3,
    "yearly spike": lambda m, t, c, w: 4 * m.exp((m.cos((t - c) / 58) - 1) * (58 / w) ** 2),
    "two bells": lambda m, t, c, w: (
        m.exp(-(((t - c * np.array([1, 0.37])) / w) ** 2)) * np.array([4, 2])
    ).sum(),
    "pure peak": lambda m, t, c, w: 5 - ((t - c) / w) ** 2,
}


def dense(name, c, w, start=0.0, stop=END):
    """Integrate on a grid that is far finer than the feature."""
    edges, (x, weights) = np.linspace(start, stop, 40_001), special.roots_legendre(8)
    t = edges[:-1, None] + np.diff(edges)[:, None] * (x + 1) / 2
    if name == "two bells":
        log_hr = 4 * np.exp(-(((t - c) / w) ** 2)) + 2 * np.exp(-(((t - 0.37 * c) / w) ** 2))
    else:
        log_hr = FEATURES[name](np, t, c, w)
    return 0.001 * (np.exp(log_hr) @ weights / 2) @ np.diff(edges)


def places(seed, n):
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.uniform(20, END, n), END / 5000 * np.geomspace(1, 30, n)])


@pytest.mark.parametrize("name", FEATURES)
def test_a_narrow_feature_is_found_wherever_the_parameters_put_it(name):
    points, data = places(len(name), 12), windows(12, END)
    truth = [dense(name, *point) for point in points]

    def build(table):
        c, w = (table[pr.index("subject"), k] for k in range(2))
        return pr.CalendarTime(pr.Exponential(rate=0.001), FEATURES[name](pt, pr.time(), c, w))

    table = pt.tensor(dtype="float64", shape=points.shape)
    learned = pr.path_loglikelihood(build(table), data).eval({table: points}, mode=PYTHON)
    np.testing.assert_allclose(-learned, truth, rtol=1e-7)
    fixed = build(pt.constant(points))
    np.testing.assert_allclose(-loglik(fixed, data), truth, rtol=1e-7)
    mean = pr.mean_cumulative(times=END, by="subject", **fixed_model(fixed, data))
    np.testing.assert_allclose(mean.squeeze(), truth, rtol=1e-7)


@pytest.mark.parametrize("width", [7, 3, 1])
def test_a_mean_does_not_depend_on_the_times_asked_for(width):
    process = pr.CalendarTime(
        pr.Exponential(rate=0.001), FEATURES["bell"](pt, pr.time(), 3000, width)
    )
    expected, fit = 3.65 + 0.517070 * width / 7, fixed_model(process, windows(1, END))
    assert loglik(process, windows(1, END)) == pytest.approx(-expected, abs=1e-6)
    for times in ([END], np.linspace(0, END, 50), [END, 1e7]):
        mean = pr.mean_cumulative(times=times, **fit).sel(time=END)
        assert mean.item() == pytest.approx(expected, abs=1e-6)
    assert_mean(event_counts(pr.simulate(process, windows(4000, END), 1)), expected)


def test_a_narrow_feature_in_the_age_of_a_custom_hazard():
    centres = places(0, 12)[:, 0] / np.geomspace(1, 30, 12)
    hazard = pr.Custom(
        lambda age: pt.log(0.01 / pt.sqrt(age) + pt.exp(-(((age - pr.col("c")) / 0.5) ** 2)))
    )
    data = windows(12, END, c=centres)
    truth = 0.02 * END**0.5 + 0.25 * np.pi**0.5 * special.erfc(-centres / 0.5)
    np.testing.assert_allclose(-loglik(pr.GapTime(hazard), data), truth, rtol=1e-7)
    expected = pr.residuals(**fixed_model(pr.GapTime(hazard), data))["expected"]
    np.testing.assert_allclose(expected.squeeze(), truth, rtol=1e-7)


@pytest.mark.parametrize("mode", BACKENDS)
@pytest.mark.slow
def test_the_gradient_in_the_date_and_width_of_a_rise(mode):
    def build(x):
        log_hr = FEATURES["bell"](pt, pr.time(), x[0], x[1])
        return pr.CalendarTime(pr.Exponential(rate=0.001), log_hr)

    def truth(c, w):
        return -dense("bell", c, w, 0, 549) - dense("bell", c, w, 0, 1095)

    f = value_and_gradient(build, windows(2, [549, 1095]), 2, mode)
    for point in np.array([[548.2, 10], [543.7, 2], [3, 1], [900, 0.2], [-50, 400]]):
        slopes = [(truth(*point + e) - truth(*point - e)) / 2e-4 for e in 1e-4 * np.eye(2)]
        value, gradient = f(point)
        assert value == pytest.approx(truth(*point), rel=1e-9)
        np.testing.assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-8)


# The log hazard ratio, and the time at which it is log(3), as functions of a learned number.
WINDOWS = {
    "weekly": (lambda t, x: (t - 0.3) % 7 < x, lambda x: 10 * x),
    "around a date": (lambda t, x: abs(t - 20 * x) < x / 100, lambda x: x / 50),
    "curved": (lambda t, x: (t - 30) ** 2 < x, lambda x: 2 * x**0.5),
}


@pytest.mark.parametrize("name", WINDOWS)
def test_learned_jumps_have_their_gradient(name):
    inside, length = WINDOWS[name]
    f = value_and_gradient(
        lambda x: pr.CalendarTime(UNIT, np.log(3) * inside(pr.time(), x[0])),
        windows(1, 70),
        1,
        PYTHON,
    )
    value, (slope,) = f([1.7])
    assert value == pytest.approx(-70 - 2 * length(1.7), rel=1e-9)
    assert slope == pytest.approx(-2 * length(1.7 + 1e-20j).imag * 1e20, rel=1e-5)


@pytest.mark.slow
def test_a_change_point_in_data_follows_its_value():
    with pm.Model() as model:
        change = pm.Data("change", 0.0)
        log_hr = pm.Normal("effect") * (pr.time() > change)
        pr.RecurrentPath("path", pr.CalendarTime(UNIT, log_hr), observed=windows(1, 400))
        pm.set_data({"change": 150.0})
    value = model.compile_logp(model.observed_RVs)({"effect": np.log(3)})
    assert value == pytest.approx(-150 - 3 * 250, rel=1e-12)


@pytest.mark.slow
def test_an_interpolated_series_keeps_its_one_spike():
    days, level = np.arange(400.0), np.ones(400)
    level[237] = 51
    process = pr.CalendarTime(pr.Exponential(rate=pt.interp(pr.time(), days, level)))
    assert loglik(process, windows(1, 399)) == pytest.approx(-449, rel=1e-9)
    mean = pr.mean_cumulative(times=399, **fixed_model(process, windows(1, 399)))
    assert mean.item() == pytest.approx(449, rel=1e-8)


@pytest.mark.slow
def test_calendar_time_in_single_precision():
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        process = pr.CalendarTime(pr.Weibull(1, 1), season(pm.Normal("amplitude"), 4))
        pr.RecurrentPath("path", process, observed=windows(1, 200))
        point = {"amplitude": np.float32(0.5)}
        value, slope = model.compile_logp(model.observed_RVs)(point), model.compile_dlogp()(point)
    assert value == pytest.approx(-200 * special.i0(0.5), rel=1e-6)
    assert slope == pytest.approx(-200 * special.i1(0.5) - 0.5, rel=1e-6)


@pytest.mark.parametrize("mode", BACKENDS)
@pytest.mark.slow
def test_second_derivatives_and_a_batch_of_parameters(mode):
    a, batch = pt.dscalar(), pt.tensor(dtype="float64", shape=(2,))
    total = pr.path_loglikelihood(pr.CalendarTime(UNIT, season(a)), windows(2, 5)).sum()
    outputs = [pt.grad(pt.grad(total, a), a), vectorize_graph(total, {a: batch})]
    curvature, values = pytensor.function([a, batch], outputs, mode=mode)(0.7, [0.2, 3])
    assert curvature == pytest.approx(-10 * special.ivp(0, 0.7, 2), rel=1e-8)
    np.testing.assert_allclose(values, -10 * special.i0([0.2, 3]), rtol=1e-9)


JUMPS = {
    "weekends": (lambda t: np.log(3) * (t % 7 >= 5), 700 + 2 * 200),
    "one day a year": (lambda t: np.log(101) * (abs(t % 350 - 100.3) < 0.5), 700 + 200),
    "a table of months": (lambda t: pt.log([1, 3])[(t // 35).astype("int64") % 2], 1400),
    "the sign of a wave": (lambda t: np.log(3) * (pt.sin(2 * np.pi * t / 140) > 0), 1400),
}


@pytest.mark.parametrize("name", JUMPS)
def test_jumps_are_integrated_and_simulated_exactly(name):
    effect, total = JUMPS[name]
    process = pr.CalendarTime(pr.Exponential(rate=0.002), effect(pr.time()))
    assert loglik(process, windows(1, 700)) == pytest.approx(-0.002 * total, rel=1e-8)
    assert_mean(event_counts(pr.simulate(process, windows(2000, 700), 1)), 0.002 * total)


@pytest.mark.parametrize("mode", BACKENDS)
@pytest.mark.slow
def test_a_learned_kink(mode):
    def build(x):
        return pr.CalendarTime(UNIT, -pt.maximum(pr.time() - x[0], 0))

    value, slope = value_and_gradient(build, windows(1, 10), 1, mode)([6.3])
    assert value == pytest.approx(-6.3 + np.expm1(-3.7), rel=1e-9)
    assert slope[0] == pytest.approx(np.expm1(-3.7), rel=1e-7)


def test_gap_and_calendar_time_in_one_hazard():
    def hazard(t, since):
        return 0.3 * (t - since) ** -0.7 * np.exp(-0.1 * t)

    expected = np.log(hazard(2, 0)) - sum(
        integrate.quad(lambda t: 0.3 * np.exp(-0.1 * t), a, b, weight="alg", wvar=(-0.7, 0))[0]
        for a, b in [(0, 2), (2, 30)]
    )
    process = pr.GapTime(pr.Weibull(0.3, 1), log_hr=-0.1 * pr.time())
    assert loglik(process, intervals((1, 0, 2, 1), (1, 2, 30, 0))) == pytest.approx(
        expected, rel=1e-9
    )


@pytest.mark.slow
def test_a_hazard_that_cannot_be_resolved_is_refused():
    with pytest.raises(pr.DataError, match="Subject 0 has a hazard that changes too often"):
        loglik(pr.CalendarTime(UNIT, pr.time() % 1e-3), windows(1, 100))
