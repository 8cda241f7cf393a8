"""Whatever a user writes in a formula, its variables survive each sampler and file format."""

import re
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from formula_cases import TABLE, model_of
from helpers import QUIET

import pymc_recurrent as pr
from pymc_recurrent.graph.names import portable

RNG = np.random.default_rng(1)
ODD = ["a,b", "kg/m2", 'say "x"', "back\\slash?", "end.", "tail__", "x:y|z*", "X", "é" * 150]
ODD_TABLE = TABLE.assign(
    **{name: RNG.normal(size=len(TABLE)) for name in ODD},
    **{"dx, main": TABLE["site"].replace({"a": "Crohn's", "b": "1,5/2"}), "con": TABLE["sex"]},
)
ODD_FORMULA = " + ".join(
    ["x", *(f"`{name}`" for name in ODD), 'C(`dx, main`, ref="Crohn\'s")', "(x | con)"]
)
MANUAL = (Path(__file__).parents[2] / "docs" / "formulas.md").read_text()
MANUAL_TABLE = TABLE.assign(
    age=20 * TABLE["x"],
    stage=TABLE["ward"],
    arm=TABLE["arm"].astype(str).replace({"low": "B"}),
    a=TABLE["x"],
    b=TABLE["sex"],
    c=TABLE["dose"],
    load=TABLE["dose"],
    center=TABLE["site"],
    event=TABLE["event"].replace({"flare": "relapse"}),
)


def terms_of_the_manual():
    table = MANUAL.split("| Write | For |")[1].split("\n\n")[0].replace("\\|", "§")
    cells = (line.split("|")[1].replace("§", "|") for line in table.splitlines()[2:])
    found = [a or b for cell in cells for a, b in re.findall(r"`` (.*?) ``|`(.*?)`", cell)]
    return [f"a * b {term}" if term.startswith("-") else term for term in found]


def test_names_can_be_folders_on_windows():
    model = model_of(pr.GapTime(pr.Weibull(), ODD_FORMULA), ODD_TABLE)
    names = [*model.named_vars, *model.coords]
    assert [x for x in names if re.search(r'[<>:"/\\|?*,]|[ .]$|__$|^con$', x)] == []
    assert len({name.casefold() for name in names}) == len(names)
    assert max(len(name.encode()) for name in names) <= 200
    assert [portable(name) for name in names] == names


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")
@pytest.mark.filterwarnings("ignore::zarr.errors.UnstableSpecificationWarning")
@pytest.mark.parametrize("sampler", ["nutpie", "pymc", "numpyro"])
def test_odd_names_survive_sampling_and_files(sampler, tmp_path):
    model = model_of(pr.GapTime(pr.Weibull(), ODD_FORMULA), ODD_TABLE)
    idata = pm.sample(50, tune=50, chains=1, nuts_sampler=sampler, model=model, **QUIET)
    ratios = pr.hazard_ratios(idata, model=model)
    assert {*ODD, "dx, main[1,5/2]"} < set(ratios["term"])
    idata.to_netcdf(tmp_path / "fit.nc")
    idata.to_zarr(tmp_path / "fit.zarr")
    for again in (
        az.from_netcdf(tmp_path / "fit.nc"),
        xr.load_datatree(tmp_path / "fit.zarr", engine="zarr"),
    ):
        assert pr.hazard_ratios(again, model=model).equals(ratios)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["nutpie", "pymc", "numpyro"])
@pytest.mark.parametrize("part", range(3))
def test_each_term_of_the_manual_samples(sampler, part):
    """The terms overlap, so each is a formula of its own, on a path of its own."""
    terms = terms_of_the_manual()
    assert len(terms) > 25
    data = pr.EventData.from_intervals(MANUAL_TABLE)
    with pm.Model() as model:
        for k, term in enumerate(terms[part::3]):
            pr.RecurrentPath(f"path{k}", pr.GapTime(pr.Exponential(), term), observed=data)
        idata = pm.sample(30, tune=60, chains=1, nuts_sampler=sampler, **QUIET)
    for variable in model.free_RVs:
        assert idata.posterior[variable.name].std("draw").min() > 0
