"""What the package declares."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

from helpers import PACKAGE
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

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


def test_imports_run_one_way_in_the_order_that_the_manual_gives():
    manual = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text()
    order = re.findall(r"^\| `(\w+)/` \|", manual, re.MULTILINE)
    assert sorted(order) == sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py"))
    upward = [
        (str(path.relative_to(PACKAGE)), other)
        for k, name in enumerate(order)
        for path in (PACKAGE / name).rglob("*.py")
        for other in re.findall(r"from pymc_recurrent\.(\w+)", path.read_text())
        if other not in ["shortcuts", *order[: k + 1]]
    ]
    assert upward == []


def test_no_bound_is_below_that_of_pymc():
    own, pymc = lower_bounds(PROJECT["dependencies"]), lower_bounds(requires("pymc"))
    assert "nutpie" in own.keys() & pymc.keys()
    assert [name for name in own.keys() & pymc.keys() if own[name] < pymc[name]] == []
