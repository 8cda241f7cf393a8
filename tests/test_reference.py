"""Fits from R and other software."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from helpers import fixed_model, loglik
from reference_cases import CASES, CURVES, data_of, process_of, table

import pymc_recurrent as pr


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


@pytest.mark.parametrize("name", ["valveseat_mcf", "cgd_mcf_treat0", "cgd_mcf_treat1"])
def test_nelson_aalen(name):
    curve = CURVES[name]
    subset = curve["subset"] or {}
    data = pr.EventData.from_intervals(table(curve["data"]))
    result = (
        pr.nelson_aalen(data, curve["times"], by=next(iter(subset), None)).sel(subset).squeeze()
    )
    np.testing.assert_allclose(result["estimate"], curve["estimate"], rtol=0, atol=1e-9)
    np.testing.assert_allclose(result["se"], curve["robust_se"], rtol=0, atol=1e-9)


@pytest.mark.parametrize("targets", [None, {"well_dead": "dead", "bos_dead": "dead"}])
def test_aalen_johansen(targets):
    curve = CURVES["bosms3_aalen_johansen"]
    result = pr.aalen_johansen(data_of(curve), curve["times"], targets=targets)
    result = result.sel(state=curve["states"]).transpose("time", "state")
    np.testing.assert_allclose(result["estimate"], curve["estimate"], rtol=0, atol=1e-9)
    np.testing.assert_allclose(result["se"], curve["robust_se"], rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("function", "key"),
    [(pr.state_occupancy, "estimate"), (pr.time_in_state, "expected_time_in_state")],
)
def test_model_occupancy(function, key):
    curve = CURVES["bosms3_clock_forward_occupancy"]
    fit = fixed_model(process_of(CASES[curve["case"]]), data_of(curve), draws=30)
    result = function(times=curve["times"], **fit).sel(chain=0, state=curve["states"])
    error = result.std("draw") / np.sqrt(30)
    # Staying well to the last time is computed exactly, which leaves only the reference's rounding.
    assert (abs(result.mean("draw") - np.transpose(curve[key])) < 4.5 * error + 1e-11).all()
    assert error.max() < 1e-3 * result.max()
