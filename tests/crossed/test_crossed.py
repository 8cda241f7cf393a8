"""A sample of the crossed test. ``benchmarks/all_pairs.py`` runs the whole."""

from itertools import combinations, product

import pytest

from crossed import checks
from crossed.design import VALUES, analyses, pairs_in, refusal


def one_with(**values):
    """Choose the middle one of the analyses that have these values, and are not refused."""
    found = [a for a in analyses() if not refusal(a) and a._replace(**values) == a]
    return found[len(found) // 2]


def test_every_pair_of_values_occurs():
    features = [[(name, x) for x in values] for name, values in VALUES._asdict().items()]
    pairs = {pair for two in combinations(features, 2) for pair in product(*two)}
    assert set().union(*map(pairs_in, analyses())) == pairs


def test_combinations_are_refused_as_the_manual_says():
    by_message = {refusal(a): a for a in analyses() if refusal(a)}
    assert len(by_message) > 4
    for analysis in by_message.values():
        assert checks.answers(analysis) == "refused"


@pytest.mark.slow
@pytest.mark.parametrize("question", VALUES.question)
def test_answers_match_the_plain_simulator(question):
    passed, words = checks.in_a_process(checks.answers, one_with(question=question))
    assert passed, words


@pytest.mark.slow
def test_a_formula_on_five_moves_runs_from_the_table_to_a_plot():
    analysis = one_with(kind="states", clocks=5, seen="exact")
    passed, words = checks.in_a_process(checks.fit, analysis)
    assert passed, words
