"""The forest plot."""

import numpy as np
import pandas as pd
from helpers import axes_of, posterior, trial

import pymc_recurrent as pr


def test_a_log_axis_a_line_at_one_and_the_numbers():
    table = pd.DataFrame(
        [("fall", "drug", 0.5, 0.25, 1.1), ("fall", "age", 1.0012, 1.0005, 1.002)],
        columns=["event", "term", "ratio", "lower", "upper"],
    )
    (ax,) = axes_of(pr.plot_ratios(table))
    assert ax.get_xscale() == "log" and ax.lines[1].get_xdata() == [1, 1]
    np.testing.assert_allclose(ax.lines[0].get_xdata()[:2], [0.25, 1.1])
    numbers = [text.get_text() for text in ax.texts]
    assert numbers == ["0.50 (0.25 to 1.10)", "1.0012 (1.0005 to 1.0020)"]


def test_straight_from_the_posterior():
    (ax,) = axes_of(pr.plot_ratios(posterior(5, treat=-1.0, level=0.0), model=trial()))
    assert ax.get_xlabel() == "Hazard ratio (89% interval)"
    np.testing.assert_allclose(ax.collections[0].get_offsets()[0, 0], np.exp(-1))
