"""Tables with one row for each possible transition."""

import numpy as np
import pandas as pd
from helpers import loglik
from reference_cases import CASES, data_of, process_of, table

import pymc_recurrent as pr


def test_one_row_per_possible_transition_and_a_log_of_states():
    case, stays = CASES["bosms3_clock_reset"], table("bosms3.csv")
    moves = pd.DataFrame(
        {"state": ["well", "well", "bos"], "to": ["bos", "dead", "dead"], "trans": [1, 2, 3]}
    )
    long = stays.merge(moves).rename(columns={"start": "Tstart", "stop": "Tstop", "state": "from"})
    long["status"] = (long.pop("event") == long["from"] + "_" + long["to"]).astype(int)
    reached = stays["event"].str.split("_").str[1].fillna(stays["state"])
    log = pd.concat(
        [stays.query("start == 0").assign(time=0), stays.assign(time=stays["stop"], state=reached)]
    )
    log = (
        log[["id", "time", "state"]]
        .assign(state=lambda f: f["state"].str.upper())
        .sample(frac=1, random_state=0)
    )
    expected = loglik(process_of(case), data_of(case))
    for data in (pr.EventData.from_transitions(long), pr.EventData.from_states(log)):
        np.testing.assert_allclose(loglik(process_of(case), data), expected)
