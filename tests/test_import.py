"""Importing the package leaves other libraries as they were."""

import subprocess
import sys

import pytest
from helpers import PACKAGE

SNAPSHOTS = """
import sys
import numba, numba.extending, pymc, pytensor.link.numba.dispatch
from llvmlite import binding

def state():
    found = {}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] not in ("numba", "pytensor"):
            continue
        for key, item in list(vars(module).items()):
            if isinstance(item, type):
                found |= {(item, own): x for own, x in vars(item).items() if callable(x)}
            elif callable(item):
                found[name, key] = item
                kinds = vars(item).get("registry", {}) if type(item) is type(state) else {}
                found |= {(item, kind): x for kind, x in kinds.items()}
    return found

before, symbol = state(), binding.address_of_symbol("__powidf2")
import pymc_recurrent
after = state()
owners = {owner for owner, _ in before}
print([key for key in before if after[key] is not before[key]])
added = [key for owner, key in after.keys() - before.keys() if owner in owners]
print([x for x in added if isinstance(x, type) and not x.__module__.startswith("pymc_recurrent")])
print(symbol == binding.address_of_symbol("__powidf2"))
"""

WHOLE_POWER = """
import pytensor.tensor as pt, pymc_recurrent as pr
x, n = pt.dscalar(), pt.iscalar()
process = pr.GapTime(pr.Exponential(rate=x**n))
print(pr.path_loglikelihood(process, pr.EventData.from_times([], end=1)).eval({x: 2, n: 3}))
"""


def printed(code):
    done = subprocess.run([sys.executable, "-c", code], text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.slow
def test_import_replaces_nothing_and_registers_only_our_own_types():
    assert printed(SNAPSHOTS) == ["[]", "[]", "True"]


@pytest.mark.slow
def test_a_whole_power_compiles():
    assert printed(WHOLE_POWER) == ["[-8.]"]


def test_nothing_reads_the_stack():
    words = ("_getframe", "currentframe", "inspect.stack", "extract_stack")
    sources = {path.name: path.read_text() for path in PACKAGE.rglob("*.py")}
    assert [name for name, text in sources.items() if any(x in text for x in words)] == []
