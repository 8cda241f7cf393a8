"""Fixtures that several test files share."""

import pytest
from helpers import cgd_model, fitted


@pytest.fixture(scope="session")
def idata():
    return fitted(cgd_model())
