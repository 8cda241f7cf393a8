"""Default priors do not depend on units, and give posteriors that NUTS samples well."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from formula_cases import TABLE, model_of
from helpers import CGD, PYTHON, QUIET, windows
from pymc.model.transform.conditioning import remove_value_transforms
from reference_cases import CASES, data_of
from scipy import integrate, optimize, special, stats

import pymc_recurrent as pr
from pymc_recurrent.priors import scaled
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
        (lambda: scaled.Normal.rv_op(3.0, 2.0), stats.norm(3, 2), np.array(4.0)),
        (lambda: scaled.StudentT7.rv_op(3.0, 2.0), stats.t(7, 3, 2), None),
        (lambda: scaled.LogGumbel.rv_op(0.0, 1.0), stats.invgamma(1), None),
        (lambda: scaled.LogGumbel.rv_op(0.0, -1.0), stats.expon(), None),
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
    below = below if values[0] < values[-1] else 1 - below
    np.testing.assert_allclose(below, law.cdf(values), atol=1e-6)
    back = model.rvs_to_transforms[x].forward(pm.math.constant(values[610]), *x.owner.inputs)
    assert back.eval(mode=PYTHON) == pytest.approx(grid[610])


def test_the_prior_of_a_weibull_is_on_its_number_of_events():
    ends = np.repeat([20.0, 70.0], 100)
    table = windows(200, ends, load=3).to_frame().assign(event=np.arange(200) >= 196)
    model = model_of(pr.SingleEvent(pr.Weibull(), "offset(log(load))"), table)
    both = [model["event_shape"], model["event_scale"]]
    shape, scale = pm.draw(both, 4000, random_seed=1, mode="FAST_COMPILE")
    assert stats.kstest(np.log(shape), stats.gumbel_r(-0.9, 1.3).cdf).pvalue > 0.01
    log_events = np.log(3) + special.logsumexp(shape * np.log(ends[:, None] / scale), 0)
    assert stats.kstest(log_events, stats.t(7, np.log(4.5), 1.5).cdf).pvalue > 0.01


def test_without_transforms_the_joint_density_is_in_the_users_units():
    with pm.Model() as model:
        variables = Variables(model, "path")
        sd = variables.random("sd", scaled.LogStudentT7.rv_op(1.0, 0.5))
        variables.random("u", scaled.Normal.rv_op(0.0, sd), variables.dim("group", "ab"))
    found = remove_value_transforms(model).compile_logp()({"sd": 2.0, "u": [1.0, -3.0]})
    expected = (
        stats.t(7, 1, 0.5).logpdf(np.log(2)) - np.log(2) + stats.norm(0, 2).logpdf([1, -3]).sum()
    )
    assert found == pytest.approx(expected)


def test_a_spline_places_its_knots_on_its_own_clock():
    lungs = pr.load_data("bosms3")
    process = pr.MultiState.from_moves({"well": ["bos", "dead"], "bos": "dead"}, pr.Spline())
    knots = model_of(process, lungs, state="state")["bos_dead_knots"].data
    stays = (lungs["stop"] - lungs["start"])[lungs["event"] == "bos_dead"]
    shares = [(stays <= knot).mean() for knot in knots]
    np.testing.assert_allclose(shares, np.linspace(0, 1, 6), atol=0.03)


@pytest.mark.parametrize(
    ("hazard", "options", "others"),
    [
        (pr.PiecewiseConstant, {"log_hr": "age"}, set()),
        (pr.Spline, {"log_time_ratio": "age"}, set()),
        (pr.PiecewiseConstant, {"time_scale": pr.VirtualAge(), "log_hr": "age"}, {"repair_q"}),
        (
            pr.PiecewiseConstant,
            {"log_time_ratio": "(1 | center)"},
            {"log_time_ratio_center", "log_time_ratio_center_sd"},
        ),
    ],
)
def test_only_what_moves_events_across_breaks_is_kept_from_nuts(hazard, options, others):
    with pm.Model() as model:
        process = pr.MultiState([pr.Clock("infection", hazard(), **options)])
        pr.RecurrentPath("path", process, observed=CGD)
    chosen = set(model.value_vars) - set(pm.sampling.mcmc.assign_step_methods(model)[1][pm.NUTS])
    assert {model.values_to_rvs[x].name.removeprefix("infection_") for x in chosen} == others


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
        pr.GapTime(pr.PiecewiseConstant(), log_time_ratio="treat + age"),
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


def interval(fit, name):
    return fit["idata"].posterior[name].quantile([0.055, 0.5, 0.945]).to_numpy()


def lifetimes(time, end, **columns):
    table = pd.DataFrame({"time": np.minimum(time, end), "event": time < end, **columns})
    return pr.EventData.from_events(table)


@pytest.mark.slow
def test_four_late_failures_show_a_steep_hazard():
    fit = sampled(pr.SingleEvent(pr.Weibull()), lifetimes(np.r_[60, 65, 67, 68.5, [99] * 496], 70))
    lower, _, upper = interval(fit, "event_shape")
    assert lower < 12 < upper


@pytest.mark.slow
def test_a_tail_with_no_events_does_not_set_the_scale_of_a_coefficient():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1.5, 2000)
    time = rng.exponential(size=2000) / 0.16 * np.exp(np.minimum(x, 500))
    fit = sampled(pr.SingleEvent(pr.Exponential(), "x"), lifetimes(time, 1, x=x))

    def profile(beta):
        return (time < 1).sum() * np.log(np.minimum(time, 1) @ np.exp(beta * x)) - beta * x[
            time < 1
        ].sum()

    best = optimize.minimize_scalar(profile, bounds=(-3, 0)).x
    assert interval(fit, "event_log_hr_x")[1] == pytest.approx(best, abs=0.04)


@pytest.mark.slow
def test_a_cured_majority_does_not_set_the_scale():
    data = lifetimes(np.r_[0.3, 0.7, 1.1, 1.5, 1.9, 2.4, 3.3, 5.5, [999] * 992], 365)
    with pm.Model():
        cured, clock = pm.Beta("cured", 1, 1), pr.Clock("event", pr.Weibull(), "open", "done")
        process = pr.MultiState([clock], initial={"cured": cured, "open": 1 - cured})
        pr.RecurrentPath("path", process, observed=data)
        fit = {"idata": pm.sample(chains=4, **QUIET)}
    assert interval(fit, "cured")[1] == pytest.approx(0.992, abs=0.002)
    assert interval(fit, "event_scale")[1] == pytest.approx(2.3, abs=0.4)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:DataTree.ds is deprecated")
@pytest.mark.parametrize(
    "process",
    [
        pr.GapTime(pr.Weibull(), "treat + age + (1 | center)"),
        pr.GapTime(pr.Spline(), "treat + age"),
    ],
)
def test_the_mode_and_the_sensitivity_checks_are_sensible(process):
    fit = sampled(process, CGD)
    with fit["model"] as model:
        for start in (None, model.initial_point()):
            options = {"return_inferencedata": True, "jitter": False, "progressbar": False}
            mode = pm.find_MAP(initvals=start, **options).posterior
            assert np.exp(mode["infection_log_hr_treat"].item()) == pytest.approx(0.33, abs=0.02)
        pm.compute_log_likelihood(fit["idata"], progressbar=False)
        pm.stats.compute_log_prior(fit["idata"], progressbar=False)
    checks = az.psense_summary(
        fit["idata"], var_names=["infection_log_hr_treat", "infection_log_hr_age"]
    )
    assert checks["prior"].max() < 0.05


@pytest.mark.slow
def test_four_moves_with_formulas_are_fitted():
    rng, moves = np.random.default_rng(0), {"a": ["b", "c"], "b": ["a", "c"]}
    design = windows(300, 5, **dict(zip("uvw", rng.normal(size=(3, 300)), strict=True)))
    truth = pr.MultiState.from_moves(moves, pr.Weibull(1.3, 3), 0.5 * pr.col("u"), initial="a")
    process = pr.MultiState.from_moves(moves, pr.Weibull(), "u + v + w", initial="a")
    ratios = pr.hazard_ratios(**sampled(process, pr.simulate(truth, design, 1)))
    np.testing.assert_allclose(np.log(ratios["ratio"]), [0.5, 0, 0] * 4, atol=0.35)
