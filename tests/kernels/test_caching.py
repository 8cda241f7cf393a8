"""No cache serves compiled code that has changed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import PACKAGE

FIRST = "from pymc_recurrent.caching import cached\n@cached()\ndef f(p): return {}"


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
    (package / "__init__.py").touch()
    (package / "numbers.py").write_text("STEP = 1")
    (package / "inner.py").write_text(
        "import numba\nfrom pymc_recurrent.numbers import STEP\n"
        "add = numba.njit(lambda x: x + STEP)"
    )
    (package / "outer.py").write_text(
        "from pymc_recurrent import caching, inner\n"
        "@caching.cached()\ndef twice(x): return 2 * inner.add(x)"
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
    (package / "__init__.py").touch()
    (package / "first.py").write_text(FIRST.format("p.x"))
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


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_file_is_compiled_again(tmp_path, suffix):
    package = tmp_path / "pymc_recurrent"
    package.mkdir()
    shutil.copy(PACKAGE / "kernels" / "caching.py", package)
    (package / "__init__.py").touch()
    (package / "first.py").write_text(FIRST.format("p + 1"))
    code = "from pymc_recurrent.first import f; print(f(1), len(f.stats.cache_hits))"
    own = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert python(tmp_path, code, **own) == ["2", "0"]
    (file,) = tmp_path.rglob(f"*.{suffix}")
    for kept in (file.stat().st_size // 2, 0):
        file.write_bytes(file.read_bytes()[:kept])
        assert python(tmp_path, code, **own) == ["2", "0"]
    assert python(tmp_path, code, **own) == ["2", "1"]
