"""The stored layout path-v1, which every later version must read."""

from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import pymc_recurrent as pr


def test_a_file_of_the_first_release_reads_back_whole():
    folder = Path(__file__).parents[1] / "released"
    with xr.open_datatree(folder / "path-v1.nc", engine="h5netcdf") as opened:
        stored = opened.load()
    table, paths = (
        pd.read_csv(folder / "path-v1-paths.csv"),
        pr.paths(stored),
    )
    pd.testing.assert_frame_equal(paths, table, check_dtype=False, rtol=1e-12)
    counted = pr.counts(stored).posterior_predictive["path"].to_series()
    listed = table.groupby(["chain", "draw", "subject", "event"]).size()
    assert counted[counted > 0].to_dict() == listed.to_dict()

    frame = pr.load_data("bosms3").query("id <= 12")
    observed = pr.paths(stored, group="observed_data")[["subject", "event", "time"]]
    assert observed.values.tolist() == frame.dropna()[["id", "event", "stop"]].values.tolist()
    moves = [("well", "bos"), ("well", "dead"), ("bos", "dead")]
    with pm.Model():
        rate = pm.LogNormal("rate", -2, 1, shape=3)
        clocks = [
            pr.Clock(f"{a}_{b}", pr.Exponential(rate=rate[k]), a, b)
            for k, (a, b) in enumerate(moves)
        ]
        data = pr.EventData.from_intervals(frame, state="state")
        path = pr.RecurrentPath("path", pr.MultiState(clocks, "well"), data, max_events=48)
        np.testing.assert_array_equal(pr.as_value(path, data), stored.observed_data["path"])
        again = pm.compute_log_likelihood(stored, extend_inferencedata=False, progressbar=False)
        well = pr.state_occupancy(stored, 2).sel(state="well", time=2)
        ahead = pr.forecast(stored, 1)["state_probability"].sel(state="well", horizon=1)
    np.testing.assert_allclose(again["path"], stored.log_likelihood["path"], rtol=1e-10)
    leaving = stored.posterior["rate"].values[..., :2].sum(-1)
    np.testing.assert_allclose(well, np.exp(-2 * leaving))
    still_well = frame.groupby("id")["event"].count().to_numpy() == 0
    np.testing.assert_allclose(ahead, np.exp(-leaving)[..., None] * still_well)


def test_a_netcdf_round_trip(idata, tmp_path):
    idata.to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    with xr.open_datatree(tmp_path / "fit.nc", engine="h5netcdf") as stored:
        assert pr.paths(stored).equals(pr.paths(idata))
        xr.testing.assert_equal(pr.counts(stored), pr.counts(idata))


def test_the_released_layout_still_opens():
    """This value is written out by hand, and must never be updated."""
    slots = ["path-v1:count:fail", "path-v1:count:repair", "path-v1:pool:0", "path-v1:pool:1"]
    value = [[2, 1, 1.0, 4.0], [0, 0, 2.5, np.inf]]
    array = xr.DataArray(value, {"subject": ["A", "B"], "path_slot": slots}, name="path")
    tree = xr.DataTree.from_dict({"observed_data": array.to_dataset()})
    expected = [["A", "fail", 1], ["A", "repair", 2.5], ["A", "fail", 4]]
    assert pr.paths(tree).values.tolist() == expected
    newer = array.assign_coords(path_slot=[slot.replace("v1", "v2") for slot in slots])
    with pytest.raises(ValueError, match="Upgrade"):
        pr.counts(xr.DataTree.from_dict({"observed_data": newer.to_dataset()}))
