"""Time contenders side by side, after checking that they compute the same thing."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np

ROUNDS, SECONDS = 15, 0.04


def gradient_function(model):
    """Compile the log density and gradient as PyMC's own NUTS does, at a fixed typical point."""
    function = model.logp_dlogp_function(ravel_inputs=True)._pytensor_function
    function.trust_input = True
    start = np.concatenate([np.ravel(x) for x in model.initial_point(random_seed=1).values()])
    point = start + np.random.default_rng(1).normal(0, 0.1, start.size)
    return lambda: function(point)


def interleaved(functions):
    """Give the seconds for one call of each function, by round."""
    repeats = {}
    for name, function in functions.items():
        function()
        repeats[name] = max(1, int(SECONDS / seconds(function)))
    rounds = [
        {name: seconds(f, repeats[name]) for name, f in functions.items()} for _ in range(ROUNDS)
    ]
    return {name: np.array([each[name] for each in rounds]) for name in functions}


def seconds(function, repeats=1):
    began = time.perf_counter()
    for _ in range(repeats):
        function()
    return (time.perf_counter() - began) / repeats


def in_a_new_process(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | environment, check=True, capture_output=True
    ).stdout


def cold_and_warm(code):
    """Give the seconds that a program takes with empty caches, and then a second time."""
    with tempfile.TemporaryDirectory() as cache:
        empty = {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": cache}
        return [
            seconds(lambda: in_a_new_process("-c", code, MPLBACKEND="Agg", **empty))
            for _ in range(2)
        ]


def race(models):
    """Time the gradients of models that must have the same log density."""
    functions = {name: gradient_function(model) for name, model in models.items()}
    (value, gradient), *others = ([np.copy(x) for x in f()] for f in functions.values())
    for other_value, other_gradient in others:
        np.testing.assert_allclose(other_value, value, rtol=1e-8)
        np.testing.assert_allclose(other_gradient, gradient, rtol=1e-5, atol=1e-5)
    return interleaved(functions)


def shown(duration):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)):
        if duration >= size:
            return f"{float(f'{duration / size:.3g}'):g} {unit}"
    return "0"


def report(workload, baseline, ours, theirs, target):
    """Print a row of the table, with the median of the ratios over the rounds."""
    ratio = np.median(np.divide(theirs, ours))
    cells = (
        workload,
        baseline,
        shown(np.median(ours)),
        shown(np.median(theirs)),
        f"{ratio:.3g}",
        target,
    )
    print("| " + " | ".join(cells) + " |", flush=True)


def against_best(workload, times, target):
    """Report against the fastest of the hand-written forms."""
    best = min(
        (name for name in times if name.startswith("by hand")), key=lambda n: np.median(times[n])
    )
    report(workload, "PyMC by hand", times["ours"], times[best], target)
