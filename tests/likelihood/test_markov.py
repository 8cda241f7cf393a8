"""The likelihood of visits and counts, against msm, glm, mpmath and SciPy."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import (
    BACKENDS,
    by_subject,
    event_counts,
    loglik,
    rate,
    value_and_gradient,
    visits,
    windows,
)
from scipy import integrate, linalg, stats
from visit_cases import CASES, INTERVALS, data_of, process_of

import pymc_recurrent as pr


@pytest.mark.parametrize("name", CASES)
def test_reference_cases(name):
    case = CASES[name]
    assert loglik(process_of(case), data_of(case)).sum() == pytest.approx(case["loglik"], abs=1e-5)


def graphs():
    """Group the intervals by their moves."""
    groups = {}
    for row in INTERVALS:
        groups.setdefault(str(row["moves"]), []).append(row)
    return list(groups.values())


@pytest.mark.parametrize("row", INTERVALS)
def test_stiff_short_and_long_intervals(row):
    pairs = zip(row["moves"], row["rates"], strict=True)
    process = pr.MultiState([pr.Clock(f"{a}_{b}", rate(x), str(a), str(b)) for (a, b), x in pairs])
    value = loglik(process, visits((1, 0, row["start"]), (1, row["time"], row["end"]))).item()
    assert value == pytest.approx(row["log_probability"], rel=1e-8, abs=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("mode", BACKENDS)
@pytest.mark.parametrize("rows", graphs())
def test_those_intervals_have_finite_gradients(rows, mode):
    ends = (((i, 0, row["start"]), (i, row["time"], row["end"])) for i, row in enumerate(rows))
    data = visits(*(visit for pair in ends for visit in pair))

    def build(own):
        moves = zip(rows[0]["moves"], own, strict=True)
        return pr.MultiState([pr.Clock(f"{a}_{b}", rate(x), str(a), str(b)) for (a, b), x in moves])

    values, slopes = by_subject(build, data, [row["rates"] for row in rows], mode)
    truth = np.array([row["log_probability"] for row in rows])
    assert (abs(values - truth) < 1e-8 * (1 + abs(truth))).all() and np.isfinite(slopes).all()


def everything(x):
    """A process with stiff and smooth hazards, misreading, an unseen first state and a frailty."""
    hazards = {
        "a_b": pr.Weibull(pt.exp(x[0]), 2),
        "b_a": rate(pt.exp(x[1])),
        "a_d": rate(0.1),
        "b_d": rate(pt.exp(x[2])),
    }
    p = pm.math.sigmoid(x[3])
    return pr.MultiState.from_moves(
        {"a": ["b", "d"], "b": ["a", "d"]},
        hazards,
        time_scale="calendar",
        initial={"a": p, "b": 1 - p},
        frailty=pr.GammaFrailty(pt.exp(x[4]), events=["a_b", "b_a"], power={"b_d": x[5]}),
        misclassified={"a": {"b": pm.math.sigmoid(x[6])}},
    )


FEW = visits(
    *[(1, t, s) for t, s in enumerate(["a", "b", "alive", "a", "d"])],
    *[(2, t, s) for t, s in enumerate(["b", "a"])],
    (3, 1, "alive"),
    *[(4, t, s) for t, s in enumerate(["a", "a", "b", "d"])],
    exact="d",
    sets={"alive": ["a", "b"]},
)


def shared(x):
    """One frailty on every move, so that a series serves all its nodes."""
    hazards = {name: rate(pt.exp(x[k] - 2)) for k, name in enumerate(["a_b", "b_a", "a_d", "b_d"])}
    moves = {"a": ["b", "d"], "b": ["a", "d"]}
    return pr.MultiState.from_moves(moves, hazards, initial="a", frailty=pr.GammaFrailty(x[5]))


@pytest.mark.slow
@pytest.mark.parametrize("mode", BACKENDS)
@pytest.mark.parametrize("build", [everything, shared])
def test_the_gradient_of_all_features_together(build, mode):
    f, point = value_and_gradient(build, FEW, 7, mode), np.array([-0.2, 4, -1, 0.3, -0.5, 0.6, -2])
    value, gradient = f(point)
    assert value == pytest.approx(loglik(build(pt.constant(point)), FEW).sum(), abs=1e-9)
    steps = 1e-5 * np.eye(7)
    np.testing.assert_allclose(
        gradient, [(f(point + h)[0] - f(point - h)[0]) / 2e-5 for h in steps], atol=2e-6
    )


@pytest.mark.parametrize(
    ("frailty", "law"),
    [
        (pr.GammaFrailty(0.02), stats.loggamma(50, np.log(0.02))),
        (pr.GammaFrailty(3), stats.loggamma(1 / 3, np.log(3))),
        (pr.LogNormalFrailty(1.5), stats.norm(0, 1.5)),
    ],
)
@pytest.mark.parametrize("gap", [0.5, 5, 20])
@pytest.mark.parametrize("longest", [12, 200])
def test_a_frailty_on_records_with_none_few_and_many_changes(frailty, law, gap, longest):
    generator = np.array([[-0.6, 0.6], [0.9, -0.9]])
    records = [[0, 0], [0, 1], [0] * 200, [0, 1] * 40, [0, 0, 0, 1, 1] * 30, [0] * 90 + [1] * 90]
    records = [record[:longest] for record in records]
    data = visits(
        *((i, gap * k, s) for i, record in enumerate(records) for k, s in enumerate(record))
    )
    clocks = [pr.Clock("up", rate(0.6), "0", "1"), pr.Clock("down", rate(0.9), "1", "0")]
    x = np.linspace(-90, 13, 20_001)
    decay = -np.expm1(-1.5 * gap * np.exp(x))[:, None, None]
    chances = np.eye(2) + decay * generator / 1.5
    np.testing.assert_allclose(chances[17_000], linalg.expm(generator * gap * np.exp(x[17_000])))
    expected = [
        np.log(integrate.trapezoid(law.pdf(x) * chances[:, record[:-1], record[1:]].prod(1), x))
        for record in records
    ]
    np.testing.assert_allclose(
        loglik(pr.MultiState(clocks, frailty=frailty), data), expected, atol=1e-6
    )


def test_a_frailty_whose_variance_differs_by_subject():
    """There are enough subjects for a full tile and a part of another."""
    rng = np.random.default_rng(0)
    variance, gap = 10 ** rng.uniform(-3, 0.7, 70), rng.uniform(0.1, 4, 70)
    rows = [(i, k * gap[i], k, variance[i]) for i in range(70) for k in (0, 1)]
    clocks = [pr.Clock("up", rate(0.6), "0", "1"), pr.Clock("down", rate(0.9), "1", "0")]
    process = pr.MultiState(clocks, frailty=pr.GammaFrailty(pr.col("v")))
    found = loglik(process, visits(*rows, columns=["id", "time", "state", "v"]))
    expected = 0.4 * (1 - (1 + 1.5 * gap * variance) ** (-1 / variance))
    np.testing.assert_allclose(found, np.log(expected), atol=1e-6)


@pytest.mark.parametrize("variance", [0.02, 0.5, 3])
def test_a_frailty_on_records_that_end_in_a_set_of_states(variance):
    """The Laplace transform of a gamma law turns exp(Q t) into (I - v Q t) ** (-1 / v)."""
    generator = np.array([[-0.7, 0.6, 0.1], [0.9, -1.3, 0.4], [0, 0, 0]])
    cells = [(first, gap) for first in (0, 1) for gap in (0.01, 1, 5, 20)]
    rows = [x for i, (s, gap) in enumerate(cells) for x in [(i, 0, s), (i, gap, "alive")]]
    moves = zip(*np.nonzero(generator > 0), strict=True)
    clocks = [pr.Clock(f"{a}_{b}", rate(generator[a, b]), str(a), str(b)) for a, b in moves]
    process = pr.MultiState(clocks, frailty=pr.GammaFrailty(variance))
    power = linalg.fractional_matrix_power
    expected = [
        power(np.eye(2) - variance * gap * generator[:2, :2], -1 / variance)[first].sum()
        for first, gap in cells
    ]
    found = loglik(process, visits(*rows, sets={"alive": ["0", "1"]}))
    np.testing.assert_allclose(found, np.log(expected), atol=1e-6)


def test_a_frailty_where_most_changes_are_misreadings():
    record = np.resize([0, 0, 1, 0], 60)
    clocks = [pr.Clock("up", rate(0.6), "0", "1"), pr.Clock("down", rate(0.9), "1", "0")]
    errors = {"0": {"1": 0.25}, "1": {"0": 0.1}}
    process = pr.MultiState(clocks, frailty=pr.GammaFrailty(2), misclassified=errors)
    x = np.linspace(-90, 8, 20_001)
    steps = np.eye(2) - np.expm1(-1.5 * np.exp(x))[:, None, None] * [[-0.4, 0.4], [0.6, -0.6]]
    vector = np.tile([1.0, 0], (len(x), 1))
    for seen in record[1:]:
        vector = np.einsum("ni,nij->nj", vector, steps) * [[0.75, 0.1], [0.25, 0.9]][seen]
    expected = integrate.trapezoid(stats.loggamma(0.5, np.log(2)).pdf(x) * vector.sum(1), x)
    data = visits(*((1, *visit) for visit in enumerate(record)))
    assert loglik(process, data).item() == pytest.approx(np.log(expected), abs=1e-6)


@pytest.mark.parametrize("speed", [1, 10])
def test_smooth_hazards_against_a_differential_equation(speed):
    def generator(t):
        a, b, c = 0.6 * 0.5 * t**-0.4, 0.4 * np.exp(0.2 * t), 0.2 * np.exp(np.sin(2 * t))
        return speed * np.array([[-a, a, 0], [b, -b - c, c], [0, 0, 0]])

    def between(start, stop):
        # In the root of time, which removes the singularity.
        def slope(u, p):
            return (p.reshape(3, 3) @ generator(u**5)).ravel() * 5 * u**4

        ends = max(start, 1e-40) ** 0.2, stop**0.2
        return integrate.solve_ivp(
            slope, ends, np.eye(3).ravel(), "DOP853", rtol=1e-12, atol=1e-14
        ).y[:, -1]

    clocks = [
        pr.Clock("a", pr.Weibull(0.6, 0.5 ** (-1 / 0.6)), "0", "1", "calendar", np.log(speed)),
        pr.Clock("b", pr.Gompertz(0.2, 0.4 * speed), "1", "0", "calendar"),
        pr.Clock("c", rate(0.2 * speed), "1", "2", log_hr=pt.sin(2 * pr.time())),
    ]
    cells = [(t, a, b) for t in (0, 1, 4) for a in range(2) for b in range(3)]
    data = visits(
        *((i, t + k, s) for i, (t, *ends) in enumerate(cells) for k, s in enumerate(ends))
    )
    expected = [np.log(between(t, t + 1)[3 * a + b]) for t, a, b in cells]
    np.testing.assert_allclose(loglik(pr.MultiState(clocks), data), expected, atol=1e-6, rtol=0)


SPANS = [
    (*ends, a, b) for ends in [(0, 4), (1, 2.5), (0.001, 1)] for a in range(2) for b in range(3)
]
SPAN_VISITS = visits(*(x for i, (s, t, a, b) in enumerate(SPANS) for x in [(i, s, a), (i, t, b)]))
STEEP = [[8, 3, 0.7, 8, 0.5], [0.3, 3, 0.15, 8, 0.5], [20, 3.5, 0.7, 8, 0.5], [2, 1, 0.5, 0.3, 20]]


def steep(theta):
    clocks = [
        pr.Clock("on", pr.Weibull(theta[0], theta[1]), "0", "1", "calendar"),
        pr.Clock("out", pr.Weibull(theta[2], theta[3]), "1", "2", "calendar"),
        pr.Clock("back", rate(theta[4]), "1", "0"),
    ]
    return pr.MultiState(clocks)


def solved(hazards, start, stop, first, last):
    """Integrate the forward equations in log time, where a power of time is smooth."""

    def slope(x, vector):
        on, out, back = np.exp(x) * hazards(np.exp(x))
        return vector @ np.array([[-on, on, 0], [back, -out - back, out], [0, 0, 0]])

    ends = np.log([start or 1e-100, stop])
    with np.errstate(invalid="ignore"):
        result = integrate.solve_ivp(
            slope, ends, np.eye(3)[first], "DOP853", rtol=1e-11, atol=1e-40, max_step=1
        )
    return np.log(result.y[last, -1])


def steep_by_scipy(theta):
    k, scale = np.array(theta[:4]).reshape(2, 2).T

    def hazards(t):
        return np.append(k / t * (t / scale) ** k, theta[4])

    return np.array([solved(hazards, *span) for span in SPANS])


@pytest.mark.parametrize("theta", STEEP)
def test_steps_follow_the_hazards(theta):
    np.testing.assert_allclose(loglik(steep(theta), SPAN_VISITS), steep_by_scipy(theta), 0, 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("mode", BACKENDS)
def test_steps_follow_parameters_that_are_learned(mode):
    f = value_and_gradient(steep, SPAN_VISITS, 5, mode)
    for theta in np.array(STEEP[:2]):
        (value, gradient), step = f(theta), 1e-4 * theta * [1, -1, 1, 1, -1]
        behind, here, ahead = (steep_by_scipy(theta + k * step).sum() for k in (-1, 0, 1))
        assert value == pytest.approx(here, abs=3e-6)
        assert gradient @ step == pytest.approx((ahead - behind) / 2, rel=1e-4)


def test_the_order_of_two_narrow_peaks_is_kept():
    def log_peak(t, centre):
        return np.log(30) - ((t - centre) / 0.01) ** 2

    clocks = [
        pr.Clock("on", rate(1), "0", "1", log_hr=log_peak(pr.time(), 2.0)),
        pr.Clock("out", rate(1), "1", "2", log_hr=log_peak(pr.time(), 2.06)),
    ]
    # The first peak is all but over before the second begins.
    expected = 2 * np.log(-np.expm1(-0.3 * np.sqrt(np.pi)))
    found = loglik(pr.MultiState(clocks), visits((1, 0, 0), (1, 4, 2)))
    assert found == pytest.approx(expected, abs=1e-6)


def test_a_set_may_hold_a_state_whose_entry_is_timed():
    hazards = {"well_ill": rate(0.3), "well_dead": rate(0.1), "ill_dead": rate(0.2)}
    moves = {"well": ["ill", "dead"], "ill": "dead"}
    rows = [(1, 0, "well"), (1, 2, "unwell"), (2, 0, "well"), (2, 2, "found dead")]
    data = visits(*rows, exact="dead", sets={"unwell": ["ill", "dead"], "found dead": "dead"})
    found = loglik(pr.MultiState.from_moves(moves, hazards), data)
    np.testing.assert_allclose(found, [-0.596618, -1.517842], atol=1e-6)
    assert data.until(1, alive=True).to_frame()["time"].tolist() == [0, 0]
    with pytest.raises(pr.DataError, match="a date for each"):
        loglik(pr.MultiState.from_moves(moves, pr.Weibull(2, 3)), data)


def test_known_answers():
    there_and_back = [pr.Clock("a_b", rate(0.2), "a", "b"), pr.Clock("b_a", rate(0.5), "b", "a")]
    value = loglik(pr.MultiState(there_and_back), visits((1, 0, "a"), (1, 3, "b")))
    assert value == pytest.approx(-1.383392, abs=1e-6)
    hazards = {"well_ill": rate(0.2), "well_dead": rate(0.1), "ill_dead": rate(0.5)}
    process = pr.MultiState.from_moves({"well": ["ill", "dead"], "ill": "dead"}, hazards)
    value = loglik(process, visits((1, 0, "well"), (1, 2, "dead"), exact="dead"))
    assert value == pytest.approx(-1.928629, abs=1e-6)
    same_day = visits((1, 0, "well"), (1, 2, "dead"), (1, 2, "well"), exact="dead")
    assert loglik(process, same_day) == pytest.approx(np.log(0.1) - 0.6)


def test_bounds_of_every_kind():
    law = stats.weibull_min(2, scale=4)
    table = pd.DataFrame(
        {"lower": [2, None, 3, 3, 2], "upper": [5, 1, None, 3, np.inf], "from": [0, 0, 0, 0, 1]}
    )
    data = pr.EventData.from_bounds(table.rename_axis("id"), start="from")
    expected = [law.cdf(5) - law.cdf(2), law.cdf(1), law.sf(3), law.pdf(3), law.sf(2) / law.sf(1)]
    np.testing.assert_allclose(loglik(pr.SingleEvent(pr.Weibull(2, 4)), data), np.log(expected))


def test_a_measurement_between_visits_changes_the_rates_then():
    process = pr.MultiState.from_moves(
        {"a": "b", "b": "a"}, {"a_b": rate(pr.col("x")), "b_a": rate(1)}
    )
    data = visits((1, 0, "a"), (1, 3, "b")).with_measurements(
        pd.DataFrame({"id": 1, "time": [0, 1], "x": [2, 0.1]})
    )
    first, second = (linalg.expm(t * np.array([[-x, x], [1, -1]])) for x, t in [(2, 1), (0.1, 2)])
    assert loglik(process, data).item() == pytest.approx(np.log((first @ second)[0, 1]))


@pytest.mark.parametrize("scale", ["calendar", "enabled"])
def test_dense_visits_tend_to_exact_times(scale):
    """Each move that is not timed has a chance of its density times the gap."""
    process = pr.MultiState.from_moves(
        {"well": ["ill", "dead"], "ill": "dead"}, pr.Weibull(1.4, 3), time_scale=scale
    )
    exact = pr.simulate(process, windows(12, 4), 3)
    frame, errors = exact.to_frame(), []
    for gap in (0.1, 0.01):
        rows = [
            (x.id, t, x.state)
            for x in frame.itertuples()
            for t in gap * np.arange(round(4 / gap) + 1)
            if x.start <= t < x.stop or t == x.stop == 4
        ]
        rows += [
            (x.id, x.stop, "dead") for x in frame.itertuples() if str(x.event).endswith("dead")
        ]
        each = loglik(process, visits(*rows, exact="dead"))
        each -= event_counts(exact, "well_ill") * np.log(gap)
        # By subject, since errors of opposite signs would cancel in a total.
        errors.append(abs(each - loglik(process, exact)).sum())
    assert errors[1] < min(0.03, errors[0] / 3)


def test_invalid_parameters_give_minus_infinity():
    for hazard, chance in [(rate(-1), 0.1), (rate(1), pt.exp(0.1))]:
        process = pr.MultiState.from_moves(
            {"a": "b", "b": "a"}, hazard, misclassified={"a": {"b": chance}}
        )
        assert loglik(process, visits((1, 0, "a"), (1, 3, "b"))) == -np.inf


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name for name, case in CASES.items() if "SciPy" not in str(case["source"])]
)
def test_find_map_recovers_the_estimates_from_r(name):
    def flat(key, value, positive):
        z = pm.Flat(key, shape=np.shape(value), initval=np.full(np.shape(value), 0.1))
        return np.array(value) * pt.exp(z) if positive else value + z

    with pm.Model() as model:
        pr.RecurrentPath("path", process_of(CASES[name], flat), observed=data_of(CASES[name]))
        found = pm.find_MAP(return_inferencedata=True, jitter=False, progressbar=False, tol=1e-13)
    assert max(abs(found.posterior[x.name]).max() for x in model.free_RVs) < 2e-3
