"""The whole crossed test, of which the test suite runs a sample. It takes hours.

Numbers on the command line select analyses, and "answers" or "fit" selects that part.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from crossed import checks, design


def run(number):
    analysis, results = design.analyses()[number], []
    for part in PARTS:
        if part is checks.answers or not design.refusal(analysis):
            results.append(checks.in_a_process(part, analysis))
    words = (
        text.splitlines()[-1] if passed else f"FAILED: {text[-400:]!r}" for passed, text in results
    )
    print(f"| {number} | {analysis} | {' | '.join(words)} |", flush=True)
    return all(passed for passed, _ in results)


PARTS = [x for x in (checks.answers, checks.fit) if x.__name__ in sys.argv] or [
    checks.answers,
    checks.fit,
]

if __name__ == "__main__":
    numbers = [int(x) for x in sys.argv[1:] if x.isdecimal()] or range(len(design.analyses()))
    print("| Number | Analysis | Answers | Fit: seconds, divergences, R-hat |")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = list(pool.map(run, numbers))
    print(f"{sum(passed)} of {len(passed)} passed.")
    sys.exit(not all(passed))
