"""Late entry: what the clocks remember is right, or the data are refused."""

import pandas as pd
import pytest
import slow_evaluator
from helpers import UNIT, WEIBULL, both_evaluators, constant, intervals, loglik
from random_processes import RandomProcess
from slow_evaluator import GROUPS

import pymc_recurrent as pr


def test_late_entry_needs_last_event_only_where_it_matters():
    data = intervals(("A", 4, 8, 1))
    with pytest.raises(pr.DataError, match=r"Subject 'A'.*last_event=0.*last_event=\"start\""):
        loglik(WEIBULL, data)
    assert loglik(pr.CalendarTime(pr.Weibull(2, 4)), data) == pytest.approx(-3)
    assert loglik(constant(1), data) == pytest.approx(-4)


def test_a_recurrence_before_entry_does_not_restart_the_clock_of_death():
    clocks = [
        pr.Clock("relapse", pr.Weibull(1.5, 2)),
        pr.Clock("death", pr.Weibull(2, 6), target="dead"),
    ]
    value, integral = both_evaluators(
        pr.MultiState(clocks), intervals((1, 5, 7, "death"), last_event=4)
    )
    assert value == pytest.approx(-3.094692, abs=1e-6)
    assert integral == pytest.approx(1.5**1.5 - 0.5**1.5 + 24 / 36)


def test_an_age_that_the_last_event_does_not_fix_is_refused():
    def process(scale="enabled"):
        return pr.MultiState([pr.Clock(e, pr.Weibull(2, 3), time_scale=scale) for e in "ab"])

    row = (1, 5, 6, None)
    with pytest.raises(pr.DataError, match=r"Subject 1.*does not say when.*prior_events="):
        loglik(process(), intervals(row, last_event=4))
    only_a = intervals(row, last_event=4, prior_events={"b": 0})
    assert loglik(process(), only_a) == pytest.approx(-(3 + 11) / 9)
    assert loglik(process("gap"), intervals(row, last_event=4)) == pytest.approx(-6 / 9)
    assert loglik(process(), intervals(row, last_event="start")) == pytest.approx(-2 / 9)


def test_terms_that_an_unseen_event_bears_on_are_not_guessed():
    with pytest.raises(pr.DataError, match="prior_events="):
        loglik(pr.CountDependent(1, 1), intervals((1, 5, 6, 0), last_event=4))
    assert (
        loglik(pr.CountDependent(1, 1), intervals((1, 5, 6, 0), last_event=4, prior_events=2)) == -3
    )
    with pytest.raises(pr.DataError, match=r"last_gap.*last_event=\"start\""):
        loglik(pr.GapTime(UNIT, pr.last_gap()), intervals((1, 5, 6, 0), last_event=4))
    assert (
        loglik(pr.GapTime(UNIT, pr.last_gap()), intervals((1, 5, 6, 0), last_event="start")) == -1
    )


def test_the_end_of_a_whole_history_is_scored_as_in_it_or_refused():
    accepted = refused = 0
    for seed in (seed for seed in range(400, 460) if seed % 4 != 3):
        model = RandomProcess.draw(seed)
        model.frailty = None
        for clock in model.clocks:
            clock.at_entry, clock.uses_time, clock.log_hr = None, False, slow_evaluator.zero
        process = model.process()
        for _, own in model.frame(seed, subjects=3, whole=True).groupby("id"):
            rows, walk = own.to_dict("records"), model.walk()
            slow_evaluator.score(walk, rows[: len(rows) // 2])
            if not walk.events:
                continue
            counts = {c.event: sum(e == c.event for _, e in walk.events) for c in model.clocks}
            history = {"last_event": walk.events[-1][0], "prior_events": counts}
            truth, states = 0.0, []
            for row in rows[len(rows) // 2 :]:
                states.append(walk.state)
                truth += slow_evaluator.loglikelihood(walk, [row])
            rest = own[len(rows) // 2 :].assign(state=states)
            # The other labels keep their places among the groups.
            rest["group"] = pd.Categorical(rest["group"], GROUPS)
            try:
                value = loglik(process, pr.EventData.from_intervals(rest, state="state", **history))
            except pr.DataError as error:
                assert "unknown" in " ".join(error.to_frame()["problem"]) or "before entry" in str(
                    error
                )
                refused += 1
            else:
                assert value == pytest.approx(truth, abs=1e-6), seed
                accepted += 1
    assert accepted > 25 and refused > 10, (accepted, refused)
