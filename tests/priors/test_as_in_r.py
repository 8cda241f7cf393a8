"""Formulas mean what they do in R, or are refused."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from formula_cases import TABLE, loglik_at, model_of, poisson_loglik, random_values
from helpers import UNIT, posterior

import pymc_recurrent as pr

REFERENCE = Path(__file__).parents[1] / "reference"
DESIGNS = pd.read_csv(REFERENCE / "designs.csv")
ROWS = pd.read_csv(REFERENCE / "design_rows.csv").assign(start=0, stop=1, event=None)


@pytest.mark.parametrize("text", DESIGNS["formula"].unique())
def test_a_formula_spans_what_its_model_matrix_does_in_r(text):
    """R projected a column y onto each model matrix. Ours must give the same projection."""
    model = model_of(pr.CalendarTime(UNIT, text), ROWS)
    size = sum(int(np.prod(x.type.shape)) for x in model.free_RVs)
    effects = [np.log(-loglik_at(model, random_values(model, k))) for k in range(size)]
    design = np.column_stack([np.ones(len(ROWS)), *effects])
    projected = design @ np.linalg.lstsq(design, ROWS["y"], rcond=1e-9)[0]
    np.testing.assert_allclose(projected, DESIGNS["fitted"][DESIGNS["formula"] == text], atol=1e-7)


def labels_of(text, table):
    model = model_of(pr.CalendarTime(UNIT, text), table)
    return [x for name, own in model.coords.items() if name.endswith("_level") for x in own]


def test_codes_held_as_text_are_a_factor_or_are_refused():
    padded = TABLE.assign(code=TABLE["ph.ecog"].map({0: "001", 1: "007", 2: "120"}))
    assert labels_of("code", padded) == ["007 vs 001", "120 vs 001"]
    plain = TABLE.assign(code=(TABLE["ph.ecog"] + 1).astype(str))
    with pytest.raises(pr.DataError, match=r"codes or numbers.*C\(code\).*I\(code\)"):
        labels_of("code", plain)
    assert labels_of("C(code)", plain) == ["2 vs 1", "3 vs 1"]
    assert labels_of("I(code)", plain) == []


def test_comparisons_chain():
    table = TABLE.assign(dose=np.tile([0, 0.5, 2], 60))
    model = model_of(pr.CalendarTime(UNIT, "I(0 < dose < 1)"), table)
    found = loglik_at(model, {model.free_RVs[0].name: 0.7})
    np.testing.assert_allclose(found, poisson_loglik(0.7 * np.tile([0, 1, 0], 60)))


def test_a_boolean_keeps_one_coefficient_where_it_has_a_reference():
    table = TABLE.assign(flag=TABLE["treat"] == 1)
    assert labels_of("flag * x + flag:time()", table) == []
    assert labels_of("flag:x", table) == labels_of("flag / x", table) == ["False", "True"]


@pytest.mark.parametrize("text", ["ns(x)", "bs(x)", "poly(x)"])
def test_a_curve_needs_its_size(text):
    with pytest.raises(ValueError, match=r"as in (ns\(x, df=3\)|poly\(x, 2\))"):
        labels_of(text, TABLE)


def test_neither_case_nor_the_order_of_rows_decides_the_reference(tmp_path):
    table = TABLE.assign(arm=np.where(TABLE["treat"], "Treated", "control"))
    for rows in (table, table[::-1]):
        pq.write_table(pa.Table.from_pandas(rows), tmp_path / "rows.parquet")
        encoded = pq.read_table(tmp_path / "rows.parquet", read_dictionary=["arm"])
        polars = pl.from_pandas(rows).cast({"arm": pl.Categorical})
        for form in (rows, encoded, encoded.to_pandas(types_mapper=pd.ArrowDtype), polars):
            assert labels_of("arm", form) == ["Treated vs control"]


def test_a_column_that_interacts_with_a_curve_has_no_ratio():
    model = model_of(pr.CalendarTime(UNIT, "treat + x + x:bs(time(), df=4)"))
    values = {name: x[None] for name, x in random_values(model).items()}
    idata = posterior(dims=model.named_vars_to_dims, **values)
    assert pr.hazard_ratios(idata, model=model)["term"].tolist() == ["treat"]


def test_too_many_terms_are_refused_at_once():
    began = time.process_time()
    with pytest.raises(ValueError, match="over 2,000 terms"):
        pr.formula(f"({' + '.join(f'x{k}' for k in range(20))}) ** 20")
    assert time.process_time() - began < 5


def test_two_bars_are_the_same_as_one():
    one, two = (model_of(pr.CalendarTime(UNIT, f"(x {bar} site)")) for bar in ("|", "||"))
    assert list(one.named_vars) == list(two.named_vars)
