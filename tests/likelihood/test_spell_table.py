"""The table that `spells` gives."""

import numpy as np
from helpers import UNIT, intervals, machine, machine_path

import pymc_recurrent as pr


def test_spells_show_states_and_terms():
    process = machine(scale=2 + pr.count("repair") + pr.last_gap())
    table = pr.spells(process, machine_path())
    np.testing.assert_allclose(table["age_out"], [1.2, 0.8, 2.5, 0.6, 2.9])
    assert table["state"].tolist() == ["up", "down"] * 2 + ["up"]
    np.testing.assert_allclose(
        table[["count_repair", "last_gap"]][::2], [[0, 0], [1, 0.8], [2, 0.6]]
    )


def test_the_spell_table_does_not_invent_an_age():
    table = pr.spells(pr.GapTime(UNIT), intervals((1, 4, 6, 1), (1, 6, 7, 0)))
    np.testing.assert_array_equal(table["age_out"], [np.nan, 1])
