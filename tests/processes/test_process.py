"""What all processes have in common."""

import pytensor.tensor as pt
from helpers import UNIT, times

import pymc_recurrent as pr


def test_reprs_keep_labels_as_text():
    process = pr.MultiState([pr.Clock("<b>$x$", UNIT)], frailty=pr.GammaFrailty(pt.dscalar("v")))
    for shown in (process, times([1], 2, "<b>$x$")):
        assert "<b>$x$" in repr(shown)
        assert "<b>" not in shown._repr_html_() and "$x$" not in shown._repr_html_()
    assert "GammaFrailty(variance=v)" in repr(process)
