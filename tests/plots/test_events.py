"""The timeline of each subject."""

import numpy as np
import pandas as pd
from helpers import axes_of, machine, windows

import pymc_recurrent as pr


def test_many_subjects_are_thinned_and_the_title_says_so():
    data = pr.simulate(machine(), windows(10_000, np.linspace(1, 9, 10_000)), 1)
    (ax,) = axes_of(pr.plot_events(data))
    assert ax.get_title() == "80 of 10,000 subjects"
    assert pd.Series(ax.lines[0].get_ydata()).nunique() == 80
