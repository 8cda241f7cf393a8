"""The fast code against the slow evaluator, and the simulator against the likelihood."""

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
import pytest
import slow_evaluator
from helpers import PYTHON, fixed_model, loglik, value_and_gradient
from random_processes import ACTIONS, SIZE, RandomProcess, read
from slow_evaluator import GROUPS

import pymc_recurrent as pr


def drawn(seed):
    """Processes from seed 1,000 on have actions."""
    model = RandomProcess.draw(seed)
    return model.with_actions(seed) if seed >= 1000 else model


def each_subject(model, frame):
    for _, own in frame.groupby("id"):
        rows = own.to_dict("records")
        walk = model.walk(rows[0]["origin"], {"p": rows[0]["prior"]})
        if rows[0]["origin"] or rows[0]["prior"]:
            walk.bring(rows[0])
        yield walk, rows


def slow(model, frame, theta=(0.0,) * SIZE):
    model.theta.x, frailty = np.array(theta), model.frailty
    if frailty:
        frailty = frailty[0], frailty[1] * np.exp(theta[0]), frailty[2]
    values = [slow_evaluator.loglikelihood(*pair, frailty) for pair in each_subject(model, frame)]
    model.theta.x = np.zeros(SIZE)
    return np.array(values)


@pytest.mark.parametrize("seed", [*range(44), *range(1000, 1016)])
def test_likelihood_matches_the_slow_evaluator(seed):
    model = drawn(seed)
    frame = model.frame(seed)
    np.testing.assert_allclose(loglik(model.process(), read(frame)), slow(model, frame), atol=1e-6)


@pytest.mark.parametrize(
    ("seed", "mode"),
    [(seed, "NUMBA") for seed in (60, 63, 64, 65, 1060, 1063)]
    + [(seed, "JAX") for seed in (69, 70, 71, 1061)],
)
@pytest.mark.slow
def test_compiled_value_and_gradient_match_the_slow_evaluator(seed, mode):
    model = drawn(seed)
    frame, theta, step = model.frame(seed, subjects=4), np.array([0.1, -0.2, 0.15]), 1e-4
    value, gradient = value_and_gradient(model.process, read(frame), SIZE, mode)(theta)
    assert value == pytest.approx(slow(model, frame, theta).sum(), abs=1e-6)
    direction = np.random.default_rng(seed).normal(size=SIZE)
    ahead, behind = (slow(model, frame, theta + h * direction).sum() for h in (step, -step))
    assert gradient @ direction == pytest.approx((ahead - behind) / (2 * step), abs=1e-4, rel=1e-5)


@pytest.mark.parametrize("seed", [*range(100, 128), *range(1100, 1112)])
def test_the_simulators_integrals_match_the_slow_evaluator(seed):
    model = drawn(seed)
    model.frailty, frame = None, model.frame(seed)
    expected = pr.residuals(**fixed_model(model.process(), read(frame)))["expected"]
    truth = [slow_evaluator.score(*pair)[1] for pair in each_subject(model, frame)]
    truth = pd.DataFrame(truth)[expected["event"].values]
    np.testing.assert_allclose(expected[0, 0], truth, atol=1e-6)


@pytest.mark.parametrize("seed", range(200, 216))
def test_reordering_splitting_and_relabelling_rows_changes_nothing(seed):
    model, rng = RandomProcess.draw(seed), np.random.default_rng(seed)
    frame = model.frame(seed)
    middle = frame["start"] + rng.uniform(0.1, 0.9, len(frame)) * (frame["stop"] - frame["start"])
    messy = pd.concat([frame.assign(stop=middle, event=None), frame.assign(start=middle)])
    names = dict(enumerate(["é", "10", "2", "Z z", "<b>", "a"]))
    messy = messy.assign(id=messy["id"].map(names), event=" " + messy["event"].str.upper())
    data = read(messy.sample(frac=1, random_state=seed))
    result = dict(zip(data.subjects, loglik(model.process(), data), strict=True))
    expected = loglik(model.process(), read(frame))
    np.testing.assert_allclose([result[name] for name in names.values()], expected, atol=1e-7)


def design(n, seed):
    """Windows with late entry, a hole and a covariate that changes."""
    rng = np.random.default_rng(seed)
    fixed = {"id": range(n), "z": rng.normal(size=n), "group": np.resize(GROUPS, n), "event": None}
    first = pd.DataFrame(
        fixed | {"start": rng.choice([0, 0.5], n), "stop": 2.5, "x": rng.normal(size=n)}
    )
    second = first.assign(
        start=rng.choice([2.5, 3], n), stop=rng.uniform(4, 6, n), x=rng.normal(size=n)
    )
    return pr.EventData.from_intervals(pd.concat([first, second]), last_event=0)


def serviced(data):
    rng, ids = np.random.default_rng(0), np.repeat(data.subjects, 4)
    log = {"id": ids, "time": rng.uniform(0, 6, len(ids)), "action": rng.choice(ACTIONS, len(ids))}
    return data.with_actions(pd.DataFrame(log))


def score_z(build, data, size=SIZE):
    """Give the mean score at 0, over its standard error."""
    theta = pt.vector(shape=(size,), dtype="float64")
    graph = pr.path_loglikelihood(build(theta), data)
    function = pytensor.function([theta], graph, mode=PYTHON, on_unused_input="ignore")
    with np.errstate(all="ignore"):
        scores = np.array([function(step) - function(-step) for step in 1e-5 * np.eye(size)])
    scores = scores[scores.std(1) > 0]
    return scores.mean(1) / scores.std(1) * np.sqrt(scores.shape[1])


@pytest.mark.parametrize("seed", [*range(300, 330), *range(1300, 1312)])
@pytest.mark.slow
def test_mean_score_is_zero_for_random_processes(seed):
    model = drawn(seed)
    for clock in model.clocks:
        if clock.family == "PiecewiseConstant":
            # Breaks that move with the parameters make the likelihood jump, so it has no score.
            clock.log_time_ratio, clock.q = slow_evaluator.zero, lambda t, m: 0.3
            clock.age_kept = dict.fromkeys(clock.age_kept, lambda t, m: 0.5)
    n = 500 if any(clock.uses_time for clock in model.clocks) else 2000
    windows = serviced(design(n, seed)) if model.has_actions else design(n, seed)
    data = pr.simulate(model.process(), windows, random_seed=seed)
    assert np.abs(score_z(model.process, data)).max() < 4


KINDS = {
    "gap": lambda a, b, c: pr.GapTime(pr.Weibull(2 * a, 2 * b), pt.log(c) * pr.col("x")),
    "calendar": lambda a, b, c: pr.CalendarTime(pr.Weibull(0.7 * a, b), 0, pt.log(c) * pr.col("x")),
    "count": lambda a, b, c: pr.CountDependent(0.5 * a, 0.2 * b, pt.log(c) * pr.col("x")),
    "hawkes": lambda a, b, c: pr.Hawkes(0.5 * a, 0.8 * b, 1.5 * c),
    "gamma frailty": lambda a, b, c: pr.GapTime(
        pr.Weibull(2 * a, 2 * b), frailty=pr.GammaFrailty(c)
    ),
    "virtual age": lambda a, b, c: pr.MultiState(
        [pr.Clock("e", pr.Weibull(2.5 * a, 2 * b), time_scale=pr.VirtualAge(0.4 * c, kind=2))]
    ),
    "services": lambda a, b, c: pr.CalendarTime(
        pr.Weibull(2 * b, 1.5), age_kept={"service": 0.6 * a, "overhaul": 0.2 * c}
    ),
    "selected by survival": lambda a, b, c: pr.MultiState(
        [
            pr.Clock("e", pr.Exponential(rate=a)),
            pr.Clock("death", pr.Weibull(0.5, 2 * b), target="dead"),
        ],
        frailty=pr.LogNormalFrailty(c, power={"death": 1.5}, population="origin"),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_mean_score_is_zero_at_the_truth_and_not_when_a_parameter_is_wrong(kind):
    def build(theta):
        return KINDS[kind](*(pt.exp(theta[k]) for k in range(3)))

    windows = serviced(design(10_000, 0)) if kind == "services" else design(10_000, 0)
    right = pr.simulate(build(np.zeros(3)), windows, random_seed=1)
    wrong = pr.simulate(build(np.array([0.1, 0, 0])), windows, random_seed=1)
    assert np.abs(score_z(build, right)).max() < 4 < np.abs(score_z(build, wrong)).max()
