"""Categorical covariates keep their declared levels."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytensor.tensor as pt
import pytest
from helpers import by, from_events, loglik, read, subjects

import pymc_recurrent as pr

LEVELS = ["low", "mid", "high"]
DOSES = subjects(dose=pd.Categorical(["high", "low", "mid"], LEVELS))
ORDERED = DOSES.assign(dose=DOSES["dose"].cat.as_ordered())
PLAIN = DOSES.drop(columns="dose")
READINGS = DOSES[["id", "dose"]].assign(time=0)
DECLARED = {
    "unordered": lambda: read(DOSES),
    "ordered": lambda: read(ORDERED),
    "Enum": lambda: read(pl.from_pandas(DOSES.astype(str)).cast({"dose": pl.Enum(LEVELS)})),
    "pyarrow": lambda: read(pa.Table.from_pandas(DOSES)),
    "arrow types": lambda: read(
        pa.Table.from_pandas(ORDERED).to_pandas(types_mapper=pd.ArrowDtype)
    ),
    "subjects": lambda: read(PLAIN, subjects=DOSES[["id", "dose"]]),
    "both tables": lambda: read(DOSES, subjects=DOSES[["id", "dose"]].astype(str)),
    "log": lambda: from_events(DOSES, time="stop"),
    "measured": lambda: read(PLAIN).with_measurements(READINGS),
    "measured as text": lambda: read(DOSES).with_measurements(READINGS[:1].astype({"dose": str})),
    "measured over text": lambda: read(DOSES.astype(str)).with_measurements(READINGS[:1]),
    "assigned": lambda: read(DOSES).assign(dose=lambda table: table["dose"].astype(str)),
    "to_frame": lambda: read(read(DOSES).to_frame()),
}
BY_DOSE = by(pt.constant([1, 2, 3], dtype="float64")[pr.index("dose")])


@pytest.mark.parametrize("form", DECLARED)
def test_declared_levels_keep_their_order(form):
    data = DECLARED[form]()
    assert data.coords("dose")["dose"] == data.groups("dose")[1].tolist() == LEVELS
    np.testing.assert_allclose(loglik(BY_DOSE, data), [-3, -1, -2])


def test_an_unused_level_keeps_its_place_but_makes_no_group():
    data = read(DOSES[:2])
    np.testing.assert_allclose(loglik(BY_DOSE, data), [-3, -1])
    np.testing.assert_allclose(loglik(BY_DOSE, data.assign(dose="mid")), [-2, -2])
    assert data.groups("dose")[1].tolist() == ["low", "high"]
