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


def test_a_rare_event_and_a_death_are_shown_and_drawn_last():
    kinds = [f"common {k}" for k in range(9)]
    times = {i: np.linspace(0.1, 0.9, 18).tolist() for i in range(500)}
    events = {i: kinds * 2 for i in times}
    events[201], events[202] = ["bleed", *events[201][1:]], [*events[202][:-1], "death"]
    (ax,) = axes_of(pr.plot_events(pr.EventData.from_times(times, 1, events), max_subjects=10))
    key = [text.get_text() for text in ax.figure.legends[0].get_texts()]
    assert key[-2:] == ["bleed", "death"] and "other events" in key
    subjects = [label.get_text() for label in ax.get_yticklabels()]
    heights = [int(marks.get_offsets()[0, 1]) for marks in ax.collections[-2:]]
    assert len(subjects) == 10 and [subjects[y - 1] for y in heights] == ["201", "202"]
    assert sum(len(marks.get_offsets()) for marks in ax.collections) == 180
