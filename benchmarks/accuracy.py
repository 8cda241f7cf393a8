"""Print the tables of docs/evidence.md: the agreement with R, and the accuracy on single spells."""

import sys
from pathlib import Path

import numpy as np

import pymc_recurrent as pr

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from reference_cases import CASES, SPELL_ROWS, data_of, process_of, score_spells

print("| Case | Reference software | Log-likelihood | Difference |\n|---|---|--:|--:|")
for name, case in CASES.items():
    value = pr.path_loglikelihood(process_of(case), data_of(case)).eval().sum()
    tool = case["source"][0]["tool"].split("(")[0].strip()
    print(f"| {name} | {tool} | {value:.6f} | {abs(value - case['loglik']):.0e} |")

print("\n| Family | Spells | Value, numba | Gradient, numba | Value, JAX | Gradient, JAX |")
print("|---|--:|--:|--:|--:|--:|")
for family, rows in SPELL_ROWS.items():
    pairs = [pair for mode in ("NUMBA", "JAX") for pair in score_spells(rows, mode)]
    errors = [f"{np.max(abs(ours - truth) / (1 + abs(truth))):.0e}" for ours, truth in pairs]
    print(f"| {family} | {len(rows)} | {' | '.join(errors)} |", flush=True)
