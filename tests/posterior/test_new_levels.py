"""Effects for labels that the fit never saw."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from helpers import assert_mean, fixed_model, nested, poisson, posterior, rate, times, windows
from scipy import stats

import pymc_recurrent as pr


def test_new_labels_are_refused_or_sampled():
    data, new = nested(4, 2, 1), pd.DataFrame({"centre": [0, 7, 8, 9]})
    with pm.Model(coords=data.coords("centre")):
        effect = pm.HalfNormal("sd") * pm.Normal("z", dims="centre")
        pr.RecurrentPath(
            "path", pr.GapTime(pr.Exponential(rate=1), effect[pr.index("centre")]), data
        )
        idata = posterior(
            z=np.tile([3, 1], (1000, 1)), sd=0.5, dims={"z": ["centre"]}, coords={"centre": [1, 0]}
        )
        with pytest.raises(pr.DataError, match='new_levels="sample"'):
            pr.mean_cumulative(idata, 1, data=new)
        effects = np.log(
            pr.mean_cumulative(idata, 1, "centre", data=new, new_levels="sample").squeeze()
        )
    np.testing.assert_allclose(effects[:, 0], 0.5)
    assert stats.kstest(effects[:, 1:].values.ravel(), stats.norm(0, 0.5).cdf).pvalue > 1e-3
    assert np.abs(np.corrcoef(effects[:, 1:].T) - np.eye(3)).max() < 0.13


def test_effects_that_use_data_about_their_label_cannot_be_sampled():
    data = nested(4, 2, 1)
    with (
        pm.Model(coords=data.coords("centre")),
        pytest.raises(ValueError, match="depend on the label"),
    ):
        effect = pm.Normal("z", dims="centre") + np.array([0, 5])
        pr.RecurrentPath(
            "path", pr.GapTime(pr.Exponential(rate=1), effect[pr.index("centre")]), data
        )
        idata = posterior(z=np.zeros((2, 2)), dims={"z": ["centre"]})
        pr.mean_cumulative(idata, 1, data=pd.DataFrame({"centre": [7]}), new_levels="sample")


CENTRES, NEWCOMER = windows(4, 1, centre=[0, 0, 1, 1]), pd.DataFrame({"id": [9], "centre": [1]})
NESTED = posterior(
    site=np.tile([2, -2], (400, 1)),
    u=np.zeros((400, 4)),
    sd=0.1,
    dims={"site": ["centre"], "u": ["subject"]},
)


def softly_centred(site):
    u = pm.Normal("u", dims="subject")
    pm.Potential("centred", -(u.sum() ** 2))
    return u


@pytest.mark.parametrize(
    "effect",
    [
        lambda site: pm.Normal("u", site[[0, 0, 1, 1]], 0.1, dims="subject"),
        lambda site: pm.Normal("u", 0, [1, 1, 1, 2], dims="subject"),
        lambda site: pm.Normal("u", pm.Data("x", [0.0, 1, 0, 1], dims="subject"), dims="subject"),
        lambda site: pm.Normal("u", dims="subject") + site[[0, 0, 1, 1]],
        lambda site: pm.Normal("u", dims="subject").cumsum(),
        lambda site: (u := pm.Normal("u", dims="subject")) - u.mean(),
        lambda site: pm.ZeroSumNormal("u", dims="subject"),
        lambda site: pm.MvNormal("u", np.zeros(4), np.eye(4) + 1, dims="subject"),
        lambda site: pm.GaussianRandomWalk("u", init_dist=pm.Normal.dist(), dims="subject"),
        lambda site: pm.Normal("u", dims="subject", transform=pm.distributions.transforms.ordered),
        softly_centred,
    ],
)
def test_effects_that_are_not_alike_and_independent_cannot_be_sampled(effect):
    with pm.Model(coords=CENTRES.coords("centre")):
        poisson(effect(pm.Normal("site", dims="centre"))[pr.index("subject")], CENTRES)
        with pytest.raises(ValueError, match=r"'subject' cannot be drawn.*through pr\.index"):
            pr.mean_cumulative(NESTED, 1, data=NEWCOMER, new_levels="sample")


@pytest.mark.parametrize(
    "effect",
    [
        lambda sd: pm.Normal("u", 0, sd, dims="subject"),
        lambda sd: pm.Deterministic("u", sd * pm.Normal("z", dims="subject"), dims="subject"),
        lambda sd: pm.NormalMixture("u", [0.5, 0.5], [0, 0], sd, dims="subject"),
    ],
)
def test_a_new_patient_gets_the_effect_of_its_own_centre(effect):
    with pm.Model(coords=CENTRES.coords("centre")):
        own = effect(pm.HalfNormal("sd"))[pr.index("subject")]
        poisson(pm.Normal("site", dims="centre")[pr.index("centre")] + own, CENTRES)
        result = pr.mean_cumulative(NESTED, 1, data=NEWCOMER, new_levels="sample")
        assert stats.kstest(np.log(result.values.ravel()), stats.norm(-2, 0.1).cdf).pvalue > 1e-3
        partial = xr.DataTree.from_dict(
            {"posterior": NESTED.posterior.to_dataset().drop_vars("sd")}
        )
        with pytest.raises(ValueError, match="no draws of 'sd'"):
            pr.mean_cumulative(partial, 1, data=NEWCOMER, new_levels="sample")


def test_paths_share_a_fresh_effect_only_if_they_share_its_variable():
    with pm.Model(coords=CENTRES.coords("centre")):
        site, other = (pm.Normal(name, dims="centre") for name in ("site", "other"))
        for name, effect in [("a", site), ("b", site), ("c", other)]:
            pr.RecurrentPath(name, pr.GapTime(rate(1), effect[pr.index("centre")]), data=CENTRES)
        idata = posterior(
            site=np.zeros((200, 2)),
            other=np.zeros((200, 2)),
            dims=dict.fromkeys(["site", "other"], ("centre",)),
        )
        options = {"data": pd.DataFrame({"centre": [7]}), "new_levels": "sample"}
        a, b, c = (
            np.log(pr.mean_cumulative(idata, 1, var_name=name, **options).values.ravel())
            for name in "abc"
        )
    np.testing.assert_array_equal(a, b)
    assert abs(np.corrcoef(a, c)[0, 1]) < 0.25


def test_a_record_is_not_ignored_for_a_subject_whose_effect_is_drawn():
    new = times({"A": [], "B": np.arange(1, 51) / 51}, 1)
    with pm.Model(coords=CENTRES.coords()):
        poisson(pm.Normal("u", dims="subject")[pr.index("subject")], CENTRES)
        options = {"new_levels": "sample", "draws": 3}
        for predict in (pr.forecast, pr.forecast_paths, pr.plot_forecast):
            with pytest.raises(pr.DataError, match=r"Subject 'A'.*never saw.*frailty"):
                predict(NESTED, 1, data=new, **options)
        with pytest.raises(pr.DataError, match="never saw"):
            pr.residuals(NESTED, data=new, **options)
        assert pr.forecast(NESTED, 1, data=NEWCOMER, **options)["subject"] == 9
    frail = fixed_model(pr.GapTime(rate(1), frailty=pr.GammaFrailty(1)), CENTRES, draws=300)
    assert_mean(pr.forecast(horizon=1, data=new, **frail)["expected_count"].squeeze(), [0.5, 25.5])


def test_a_known_label_does_not_excuse_a_record_that_was_never_fitted():
    data = times({"A": [0.5], "B": []}, 1).assign(centre=0)
    idata = posterior(u=[[0, 1]], dims={"u": ["x"]})

    def forecast(column, new, effect=lambda: pm.Normal("u", dims="x")):
        with pm.Model(coords={"x": ["A", "B"] if column == "subject" else [0, 1]}):
            process = pr.GapTime(rate(1), effect()[pr.index(column, dim="x")])
            pr.RecurrentPath("path", process, observed=data)
            return pr.forecast(idata, 1, data=new)["expected_count"].values.ravel()

    later = times({"B": [1.2, 1.4]}, 2)
    for column, new in [("subject", later), ("centre", later.assign(centre=1))]:
        with pytest.raises(pr.DataError, match=r"Subject 'B'.*never saw"):
            forecast(column, new)
    assert forecast("subject", times({"B": []}, 1)) == pytest.approx(np.e)
    assert forecast("centre", later.assign(centre=0)) == pytest.approx(1)
    assert forecast("subject", later, lambda: pm.Data("known", [0.0, 1])) == pytest.approx(np.e)


def test_row_numbers_are_not_taken_for_the_ids_of_fitted_subjects():
    with pm.Model(coords=CENTRES.coords()):
        poisson(pm.Normal("u", dims="subject")[pr.index("subject")], CENTRES)
        table = pd.DataFrame({"centre": [0, 1]}, [3, 1])
        result = pr.mean_cumulative(NESTED, 1, "subject", data=table, new_levels="sample", draws=1)
    assert result["subject"].values.tolist() == ["new 1", "new 3"]
