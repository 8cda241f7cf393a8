"""The fused kernel that sums a hazard over spells."""

from dataclasses import replace

import numpy as np
import pytensor.tensor as pt
import pytest
from helpers import intervals

import pymc_recurrent as pr
from pymc_recurrent.hazards import fused
from pymc_recurrent.kernels import simd, weibull

FAMILY = """
@simd.vectorisable
def finish(sums, shape, log_scale, log_hr):
    a, b, c = weibull.finish(sums, shape, log_scale, log_hr)
    return FACTOR * a, FACTOR * b, FACTOR * c

class Scaled(pr.Weibull):
    def grouped(self, groups):
        formula = replace(fused.weibull_formula(pr.Weibull, aged=False), finish=finish)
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
        names = {
            "FACTOR": factor,
            "replace": replace,
            "fused": fused,
            "simd": simd,
            "weibull": weibull,
        }
        exec(FAMILY, names := names | {"np": np, "pr": pr})
        assert score(names["Scaled"]) == pytest.approx(-2.25 * factor)
