"""Expected counts and state probabilities at each draw: in closed form, or else by simulation."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pymc_recurrent import shortcuts
from pymc_recurrent.posterior.closed_forms import ClosedForm, form_for
from pymc_recurrent.posterior.effort import MOST_PATHS, Draws, Simulated
from pymc_recurrent.posterior.fit import Fit
from pymc_recurrent.posterior.patience import PACKAGE
from pymc_recurrent.posterior.question import Prediction, Question
from pymc_recurrent.simulation.first_reaction import CEILING
from pymc_recurrent.simulation.frailty_draws import Frailties


def expectations(fit: Fit, question: Question, n_paths: int | None, task: str) -> list[np.ndarray]:
    """Give each field that is asked for, by draw, group, event or state, and time.

    `n_paths` is the user's argument, and `task` labels the progress bar.
    """
    branches, group = question.timeline.branches, question.group
    if branches is not None:
        question = replace(question, group=np.arange(len(branches.owner)))
    predict, exploded = _predictor(fit, question, n_paths), 0
    results: list[np.ndarray] = []
    for draw, values, prediction in predict(fit.each(task)):
        answers = question.read(prediction)
        if branches is not None:
            answers = [branches.mean(values, answer, group) for answer in answers]
        results = results or [np.empty((fit.size, *x.shape)) for x in answers]
        for result, answer in zip(results, answers, strict=True):
            result[draw] = answer
        exploded += not all(np.isfinite(answer).all() for answer in answers)
    if exploded:
        warnings.warn(
            f"In {exploded} of {fit.size} draws a path exploded, passing {CEILING:,} events. "
            "From then on, expected counts are inf and probabilities are NaN.",
            skip_file_prefixes=PACKAGE,
        )
    return results


def _predictor(
    fit: Fit, question: Question, n_paths: int | None
) -> Callable[[Draws], Iterator[tuple[int, Any, Prediction]]]:
    """Choose the function that adds a prediction to each draw's number and values."""
    n = len(question.group)
    if n_paths is not None and not 1 <= n_paths * n <= max(MOST_PATHS, n):
        raise ValueError(
            f"n_paths must be 1 or more, and at most {MOST_PATHS:,} over all subjects."
        )
    frailties = Frailties(question.timeline)
    if not _has_closed_form(question):
        simulated = Simulated(fit, question, frailties)
        simulated.prepare(n_paths)
        return simulated
    exact = ClosedForm(question)

    def frailty(draw: int, values: Sequence[np.ndarray]) -> np.ndarray:
        if question.each_frailty:
            return frailties.draw(values, fit.rng(draw))[:, 0]
        return frailties.prior_means(values)

    return lambda draws: ((k, x, exact(x, frailty(k, x))) for k, x in draws)


def _has_closed_form(question: Question) -> bool:
    timeline = question.timeline
    # A closed form holds a row in memory for each subject and time.
    if len(question.group) * len(question.grid) > MOST_PATHS or not shortcuts.allowed():
        return False
    form = form_for(question)
    if question.each_frailty or not timeline.specification.frailty:
        return form is not None
    # To average over a frailty, its mean is put in its place. That is right only for what is linear
    # in it, which is a Poisson count, and only where no record has changed its law.
    unobserved = len(timeline.open_rows) == len(timeline.data.rows)
    return form == "poisson" and unobserved and "probability" not in question.fields
