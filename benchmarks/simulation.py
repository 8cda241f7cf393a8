"""Simulating a Weibull renewal process, beside a plain Python loop."""

import math

import numpy as np
import pandas as pd
from gradients import cohort
from timing import interleaved, report

import pymc_recurrent as pr


def events_a_second():
    frame = cohort(end=40.0)
    blank, process = (
        pr.EventData.from_intervals(frame),
        pr.GapTime(pr.Weibull(1.5, 1), 0.2 * pr.col("x1")),
    )

    def loop():
        rng, rows = np.random.default_rng(1), []
        for subject, end, x in zip(*(frame[c].tolist() for c in ("id", "stop", "x1")), strict=True):
            now, scale = 0.0, math.exp(-0.2 * x / 1.5)
            while (then := now + scale * rng.weibull(1.5)) < end:
                rows.append((subject, now, then, True))
                now = then
            rows.append((subject, now, end, False))
        return pd.DataFrame(rows, columns=["id", "start", "stop", "event"])

    spells = len(pr.simulate(process, blank, 1).to_frame())
    np.testing.assert_allclose(len(loop()), spells, rtol=0.01)
    times = interleaved({"ours": lambda: pr.simulate(process, blank, 1), "loop": loop})
    report(
        "Simulation, for each event",
        "A Python loop",
        times["ours"] / spells,
        times["loop"] / spells,
        "10",
    )
