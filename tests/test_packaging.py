"""What the package declares, and how its compiled code is cached."""

import ast
import os
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import numpy as np
import pytensor.tensor as pt
import pytest
from helpers import intervals
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

import pymc_recurrent as pr
from pymc_recurrent.hazards import weibull
from pymc_recurrent.kernels import simd
from pymc_recurrent.ops.spell_sums import Formula

PACKAGE = Path(pr.__file__).parent
PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]


def lower_bounds(lines):
    return {
        canonicalize_name(line.name): Version(bound.version)
        for line in map(Requirement, lines)
        for bound in line.specifier
        if bound.operator == ">="
    }


def test_every_imported_package_is_declared():
    imported = set()
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    declared = lower_bounds(PROJECT["dependencies"] + PROJECT["optional-dependencies"]["jax"])
    providers = packages_distributions()
    assert {
        name
        for name in imported - sys.stdlib_module_names - {"pymc_recurrent"}
        if declared.keys().isdisjoint(map(canonicalize_name, providers[name]))
    } == set()


def test_no_bound_is_below_that_of_pymc():
    own, pymc = lower_bounds(PROJECT["dependencies"]), lower_bounds(requires("pymc"))
    assert "nutpie" in own.keys() & pymc.keys()
    assert [name for name in own.keys() & pymc.keys() if own[name] < pymc[name]] == []


def python(folder, code, **variables):
    environment = os.environ | {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", code]
    done = subprocess.run(
        command, cwd=folder, env=environment | variables, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.slow
def test_a_cached_function_follows_its_calls_and_constants_into_other_files(tmp_path):
    package = tmp_path / "pymc_recurrent"
    package.mkdir()
    shutil.copy(PACKAGE / "kernels" / "caching.py", package)
    (package / "__init__.py").write_text("from pymc_recurrent import caching")
    (package / "numbers.py").write_text("STEP = 1")
    (package / "inner.py").write_text(
        "import numba\nfrom pymc_recurrent.numbers import STEP\n"
        "add = numba.njit(lambda x: x + STEP)"
    )
    (package / "outer.py").write_text(
        "import numba\nfrom pymc_recurrent import inner\n"
        "@numba.njit(cache=True)\ndef twice(x): return 2 * inner.add(x)"
    )
    code = "from pymc_recurrent.outer import twice; print(twice(1), len(twice.stats.cache_hits))"
    assert python(tmp_path, code) == ["4", "0"]
    assert python(tmp_path, code) == ["4", "1"]
    (package / "numbers.py").write_text("STEP = 2")
    assert python(tmp_path, code) == ["6", "0"]


@pytest.mark.slow
def test_a_cache_that_names_a_type_which_has_moved_is_ignored(tmp_path):
    package = tmp_path / "pymc_recurrent"
    package.mkdir()
    shutil.copy(PACKAGE / "kernels" / "caching.py", package)
    (package / "__init__.py").write_text("from pymc_recurrent import caching")
    (package / "first.py").write_text("import numba\n@numba.njit(cache=True)\ndef f(p): return p.x")
    for module in ("old", "new"):
        (package / f"{module}.py").write_text(
            "from typing import NamedTuple\nclass Point(NamedTuple):\n    x: int"
        )
        code = f"from pymc_recurrent import first, {module}; print(first.f({module}.Point(3)))"
        assert python(tmp_path, code) == ["3"]
        (package / f"{module}.py").unlink()


@pytest.mark.slow
def test_import_needs_no_writable_folder_of_numba(tmp_path):
    package = tmp_path / "pymc_recurrent"
    shutil.copytree(PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in a folder's place stops even root from writing there.
    for module in package.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    code = (
        "import numpy as np; from pymc_recurrent.ops.recurrence import recur;"
        "print(recur(np.ones(3), np.ones(3))[-1], recur.stats.cache_path)"
    )
    blocked, own = str(package / "__pycache__"), tmp_path / "pytensor"
    variables = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    total, folder = python(tmp_path, code, PYTENSOR_FLAGS=f"base_compiledir={own}", **variables)
    assert total == "3.0"
    assert Path(folder).is_relative_to(own)


FAMILY = """
@simd.inlined
def finish(sums, shape, log_scale, log_hr):
    a, b, c = weibull._finish(sums, shape, log_scale, log_hr)
    return FACTOR * a, FACTOR * b, FACTOR * c

class Scaled(pr.Weibull):
    def grouped(self, groups):
        formula = Formula(weibull._prepare, weibull._fresh_spell, finish, weibull._fresh_body)
        ages = np.log(groups.age_out), groups.age_in > 0
        (integral,) = groups.fuse(formula, self["shape"], self["log_scale"], *ages)
        return integral, np.zeros(len(groups.events))
"""


def test_a_family_that_reuses_part_of_a_kernel_gets_its_own():
    shape, data = pt.dscalar(), intervals((1, 0, 3, 0))

    def score(family):
        return pr.path_loglikelihood(pr.GapTime(family(shape, 2)), data).eval({shape: 2})

    assert score(pr.Weibull) == pytest.approx(-2.25)
    for factor in (2, 3):
        names = {"FACTOR": factor, "Formula": Formula, "simd": simd, "weibull": weibull}
        exec(FAMILY, names := names | {"np": np, "pr": pr})
        assert score(names["Scaled"]) == pytest.approx(-2.25 * factor)
