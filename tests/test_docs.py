"""Every public name is documented."""

import re
from pathlib import Path

import pytest

import pymc_recurrent as pr

PAGES = {path.name: path.read_text() for path in (Path(__file__).parents[1] / "docs").glob("*.md")}


@pytest.mark.parametrize("name", pr.__all__)
def test_a_public_name_has_an_example_and_a_place_in_the_manual(name):
    assert ">>>" in getattr(pr, name).__doc__
    assert f":: {name}\n" in PAGES["api.md"]
    assert any(
        re.search(rf"(`|pr\.){name}\b", text) for page, text in PAGES.items() if page != "api.md"
    )
