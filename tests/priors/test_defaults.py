"""Default priors do not depend on units, and give posteriors that NUTS samples well."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from formula_cases import TABLE, model_of
from helpers import CGD, PYTHON, QUIET, windows
from reference_cases import CASES, data_of
from scipy import integrate, stats

import pymc_recurrent as pr
from pymc_recurrent.priors.variables import Variables

EFFECTS = "treat * x + arm + (1 + x | site)"
PROCESSES = {
    **{
        family: lambda family=family: pr.GapTime(getattr(pr, family)(), EFFECTS)
        for family in ("Exponential", "Weibull", "Gompertz", "Spline", "PiecewiseConstant")
    },
    **{
        family: lambda family=family: pr.CalendarTime(getattr(pr, family)(), log_time_ratio=EFFECTS)
        for family in ("Gamma", "LogNormal", "LogLogistic", "GeneralizedGamma")
    },
    "count": lambda: pr.CountDependent(log_hr="ns(x, df=3)", frailty=pr.GammaFrailty()),
    "in time": lambda: pr.CalendarTime(pr.Weibull(), "x + x:scale(time())"),
    "Hawkes": pr.Hawkes,
    "repair": lambda: pr.MultiState([pr.Clock("flare", pr.Weibull(), time_scale=pr.VirtualAge())]),
}


def density_at(model, seed):
    """Give the log density that the sampler sees, at a point of its own space."""
    rng, variables = np.random.default_rng(seed), model.value_vars
    point = {x: rng.normal(0, 0.3, x.type.shape) for x in variables}
    with np.errstate(all="ignore"):
        return model.logp().eval(point, mode=PYTHON)


@pytest.mark.parametrize("name", PROCESSES)
def test_the_sampler_sees_one_posterior_in_any_units(name):
    """Only the likelihood's constant differs: each event's density is per day or per second."""
    seconds = TABLE.assign(start=TABLE["start"] * 86400, stop=TABLE["stop"] * 86400)
    other = model_of(PROCESSES[name](), seconds.assign(x=1000 * TABLE["x"] + 1e6))
    expected = density_at(model_of(PROCESSES[name]()), 1) - TABLE["event"].count() * np.log(86400)
    assert density_at(other, 1) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("prior", "law", "information"),
    [
        (lambda: pm.Normal.dist(3, 2), stats.norm(3, 2), None),
        (lambda: pm.Normal.dist(3, 2), stats.norm(3, 2), np.array(4.0)),
        (lambda: pm.LogNormal.dist(1, 0.5), stats.lognorm(0.5, scale=np.e), None),
        (lambda: pm.HalfNormal.dist(2), stats.halfnorm(scale=2), None),
        (lambda: pm.Gamma.dist(2, 4), stats.gamma(2, scale=0.25), None),
    ],
)
def test_a_transform_leaves_the_prior_as_it_is(prior, law, information):
    with pm.Model() as model:
        x = Variables(model, "path").random("x", prior(), information=information)
    (z,), grid = model.value_vars, np.linspace(-30, 30, 1201)
    f = model.compile_fn([model.logp(), *model.replace_rvs_by_values([x])], inputs=[z], mode=PYTHON)
    density, values = np.array([f({z.name: point}) for point in grid]).T
    below = integrate.cumulative_simpson(np.exp(density), x=grid, initial=0)
    np.testing.assert_allclose(below, law.cdf(values), atol=1e-6)
    back = model.rvs_to_transforms[x].forward(pm.math.constant(values[610]), *x.owner.inputs)
    assert back.eval(mode=PYTHON) == pytest.approx(grid[610])


def test_the_prior_of_a_weibull_is_on_its_hazard_at_the_typical_age():
    with pm.Model() as model:
        pr.RecurrentPath("path", pr.GapTime(pr.Weibull(), "offset(log(age))"), observed=CGD)
    both = [model["infection_shape"], model["infection_scale"]]
    shape, scale = pm.draw(both, 4000, random_seed=1, mode="FAST_COMPILE")
    frame = pr.load_data("cgd").assign(gap=lambda f: f["stop"] - f["start"])
    age = np.exp(np.log([*frame["gap"][frame["event"].notna()], frame["gap"].max()]).mean())
    log_hazard = np.log(shape / age) + shape * np.log(age / scale)
    crude = np.log(76.5 / (frame["gap"] * frame["age"]).sum())
    assert stats.kstest(log_hazard, stats.norm(crude, 1.5).cdf).pvalue > 0.01
    assert stats.kstest(np.log(shape), stats.norm(0, 0.75).cdf).pvalue > 0.01


def test_a_spline_places_its_knots_on_its_own_clock():
    lungs = pr.load_data("bosms3")
    process = pr.MultiState.from_moves({"well": ["bos", "dead"], "bos": "dead"}, pr.Spline())
    knots = model_of(process, lungs, state="state")["bos_dead_knots"].data
    stays = (lungs["stop"] - lungs["start"])[lungs["event"] == "bos_dead"]
    shares = [(stays <= knot).mean() for knot in knots]
    np.testing.assert_allclose(shares, np.linspace(0, 1, 6), atol=0.03)


def test_a_family_of_your_own_has_no_defaults():
    class Own(pr.Hazard):
        def __init__(self, level=None):
            super().__init__(level=self._read(level=level)[0])

    with pytest.raises(TypeError, match="Own has no default prior, so give its level"):
        model_of(pr.GapTime(Own()))


def sampled(process, data):
    with pm.Model() as model:
        pr.RecurrentPath("path", process, observed=data)
        idata = pm.sample(chains=4, **QUIET)
    assert not idata.sample_stats["diverging"].any()
    free = [x.name for x in model.free_RVs]
    assert max(x.max() for x in az.rhat(idata.posterior.to_dataset()[free]).values()) < 1.01
    return {"idata": idata, "model": model}


def with_defaults(case):
    clocks = [
        pr.Clock(
            spec["event"],
            pr.PiecewiseConstant(breaks=spec["breaks"])
            if "breaks" in spec
            else getattr(pr, spec["family"])(),
            spec["source"],
            spec["target"],
            spec["time_scale"],
            **{EFFECT[spec["effect"]]: " + ".join(spec["coefficients"]) or 0},
        )
        for spec in case["clocks"]
    ]
    spec, frailty = case["frailty"], None
    if spec:
        law = pr.GammaFrailty if spec["distribution"] == "gamma" else pr.LogNormalFrailty
        frailty = law(events=spec["events"], power=list(spec.get("power", ())))
    return pr.MultiState(clocks, frailty=frailty)


EFFECT = {"PH": "log_hr", None: "log_hr", "AFT": "log_time_ratio"}
OTHERWISE = {"cgd_count_linear", "cgd_pwp_gap", "valveseat_kijima1", "valveseat_kijima2"}


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(CASES.keys() - OTHERWISE))
def test_ratios_are_within_half_a_standard_error_of_the_references(name):
    fit = sampled(with_defaults(CASES[name]), data_of(CASES[name]))
    for spec in CASES[name]["clocks"]:
        for term, expected in spec["coefficients"].items():
            table = (pr.time_ratios if spec["effect"] == "AFT" else pr.hazard_ratios)(**fit)
            found = table.set_index(["event", "term"])["ratio"][spec["event"], term]
            assert abs(np.log(found) - expected) < spec["se"]["coefficients"][term] / 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "process",
    [
        pr.GapTime(pr.Weibull(), "treat + age + (1 | center)", frailty=pr.GammaFrailty()),
        pr.GapTime(pr.Spline(), "treat + age"),
        pr.CountDependent(log_hr="treat"),
        pr.Hawkes(),
        pr.MultiState([pr.Clock("infection", pr.Weibull(), time_scale=pr.VirtualAge())]),
    ],
)
def test_other_processes_sample_well(process):
    sampled(process, CGD)


@pytest.mark.slow
def test_a_group_and_a_move_with_no_events_still_sample():
    arms = windows(90, 4, arm=["a", "b", "c"] * 30, protected=[0, 0, 1] * 30)
    truth = pr.MultiState.from_moves({"well": "ill"}, pr.Weibull(1, 3), -50 * pr.col("protected"))
    moves = {"well": ["ill", "gone"], "ill": "dead", "gone": "dead"}
    process = pr.MultiState.from_moves(moves, pr.Weibull(), "arm")
    with pm.Model():
        pr.RecurrentPath("path", process, observed=pr.simulate(truth, arms, 1))
        idata = pm.sample(chains=4, **QUIET)
        ratios = pr.hazard_ratios(idata).set_index(["event", "term"])
        dead = pr.state_occupancy(idata, 4, draws=100).sel(state="dead")
    assert idata.sample_stats["diverging"].mean() < 0.003
    assert max(x.max() for x in az.rhat(idata.posterior.to_dataset()).values()) < 1.01
    assert ratios["upper"]["well_ill", "arm[c]"] < 0.1
    assert dead.median() < 0.02
