"""Log-likelihoods with known values, and fits from R and other software."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import RULED, WEIBULL, constant, intervals, loglik, machine, machine_path, times
from reference_cases import CASES, data_of, process_of

import pymc_recurrent as pr


def mortal(population):
    clock = pr.Clock("death", pr.Exponential(rate=0.5), "alive", "dead")
    return pr.MultiState([clock], frailty=pr.GammaFrailty(1, population=population))


ILL = pr.MultiState(
    [
        pr.Clock("relapse", pr.Weibull(2, 4), "ill", "relapsed"),
        pr.Clock("death", pr.Weibull(2, 10), "ill", "dead", time_scale="calendar"),
    ]
)
KNOWN = {
    "constant rate": (constant(0.3), times([2, 5.5, 9], 10), -6.611918),
    "Weibull gaps": (WEIBULL, times([2, 5, 9], 10), -4.935271),
    "count dependent": (pr.CountDependent(0.2, 0.1), times([1, 3, 4.5], 5), -5.379701),
    "machine": (machine(), machine_path(), -5.727537),
    "machine as rules": (RULED, machine_path(), -5.727537),
    "no events": (constant(0.3), times({"A": [2, 5.5, 9], "B": []}, 10), [-6.611918, -3]),
    "ends on an event": (WEIBULL, times([2, 5], 5), -3.179624),
    "ties kept": (constant(0.2), times([3, 3], 10, ties="keep"), -5.218876),
    "late entry, aged": (WEIBULL, intervals((1, 4, 8, 1), last_event=0), -3),
    "late entry, fresh": (WEIBULL, intervals((1, 4, 8, 1), last_event="start"), -1.693147),
    "two time scales": (ILL, intervals((1, 3, 5, "relapse"), last_event="start"), -1.796294),
    "Hawkes": (pr.Hawkes(0.5, 0.4, 1), times([1, 2], 5), -4.401081),
    "gamma frailty": (constant(0.5, frailty=pr.GammaFrailty(1)), times([1, 2], 2), np.log(1 / 16)),
    "frailty at entry": (mortal("entry"), intervals((1, 2, 4, None)), np.log(1 / 2)),
    "frailty at origin": (mortal("origin"), intervals((1, 2, 4, None)), np.log(2 / 3)),
    "never at risk": (WEIBULL, intervals((1, 0, 0, 0), (2, 3, 3, 0), (3, 0, 4, 0)), [0, 0, -1]),
    "prior events": (
        pr.CountDependent(0.2, 0.1),
        intervals((1, 4, 6, 1), prior_events=3),
        np.log(0.5) - 1,
    ),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_value(name):
    process, data, expected = KNOWN[name]
    np.testing.assert_allclose(pr.path_loglikelihood(process, data).eval(), expected, atol=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_loglikelihood(name):
    case = CASES[name]
    data = data_of(case)
    values = pr.path_loglikelihood(process_of(case), data).eval()
    assert values.sum() == pytest.approx(case["loglik"], abs=1e-6)
    by_label = dict(zip(map(str, data.subjects), values, strict=True))
    for label, expected in case.get("loglik_first_subjects", {}).items():
        assert by_label[label] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_find_map_recovers_the_estimates(name):
    estimates = {}

    def flat(key, value, se, positive):
        # In units of the standard error, which is how any optimiser needs them.
        value, se = np.array(value), np.array(se)
        estimates[key] = z = pm.Flat(key, shape=value.shape, initval=np.full(value.shape, 0.7))
        return value * pt.exp(z * se / value) if positive else value + z * se

    with pm.Model():
        pr.RecurrentPath("path", process_of(CASES[name], flat), observed=data_of(CASES[name]))
        found = pm.find_MAP(return_inferencedata=True, jitter=False, progressbar=False, tol=1e-13)
    for key in estimates:
        assert np.abs(found.posterior[key]).max() < 0.01, key


def test_strata_by_event_number():
    case = CASES["cgd_pwp_gap"]
    stratum = pt.minimum(pr.count(), 2)
    shape, scale = (
        pt.constant([clock["parameters"][name] for clock in case["clocks"]])[stratum]
        for name in ("shape", "scale")
    )
    log_hr = case["clocks"][0]["coefficients"]["treat"] * pr.col("treat")
    total = loglik(pr.GapTime(pr.Weibull(shape, scale), log_hr), data_of(case)).sum()
    assert total == pytest.approx(case["loglik"], abs=1e-6)
