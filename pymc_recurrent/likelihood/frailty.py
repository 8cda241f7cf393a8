"""Integrate a frailty out of each subject's event counts and cumulative hazards."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_recurrent.data.rows import ranks
from pymc_recurrent.graph.expressions import log_of
from pymc_recurrent.graph.identities import held
from pymc_recurrent.graph.lifting import Lifter
from pymc_recurrent.likelihood.groups import add_up
from pymc_recurrent.ops.frailty_posterior import LARGEST_EXPONENT, Placement
from pymc_recurrent.ops.special import log_gamma_density, logrel
from pymc_recurrent.processes import Frailty, GammaFrailty

NODES = np.linspace(0, 1, 64)


def log_marginal(
    frailty: Frailty, lift: Lifter, counts: np.ndarray, exposures: list[Any]
) -> TensorVariable:
    """Give log E[prod over powers a of u**(a n) exp(-u**a H)] for each subject.

    Parameters
    ----------
    frailty : Frailty
    lift : Lifter
        Over subjects.
    counts : ndarray
        n, by subject and power.
    exposures : list of tensor
        H, for each power.
    """
    spread = lift(frailty["spread"])
    valid = (spread >= 0) & (spread < np.inf)
    spread = pt.switch(valid, spread, 1.0)
    is_gamma = isinstance(frailty, GammaFrailty)
    if is_gamma and not frailty.powered:
        value = _gamma(spread, counts[:, 0], exposures[0])
    else:
        sigma = pt.exp(log_of(spread) / 2) if is_gamma else spread
        rates = [sigma * lift(power) for power in frailty.powers]
        value = _quadrature(
            sigma if is_gamma else pt.constant(np.float64(0)), rates, counts, exposures
        )
    return pt.switch(valid, value, -np.inf)


def _gamma(variance: TensorVariable, events: np.ndarray, exposure: Any) -> TensorVariable:
    # Written as a product, since the usual gamma functions of 1 / variance cancel near 0.
    if variance.ndim:
        subject = np.repeat(np.arange(len(events)), events)
        rising = add_up(pt.log1p(variance[subject] * ranks(events)), subject, len(events))
    else:
        rising = pt.cumsum(pt.log1p(variance * np.append(0.0, np.arange(events.max()))))[events]
    return rising - (1 + events * variance) * exposure * logrel(variance * exposure)


def _quadrature(
    q: Any, rates: list[Any], counts: np.ndarray, exposures: list[Any]
) -> TensorVariable:
    """Apply the trapezoid rule in t, where x = mode + width sinh(t), between the density's ends."""
    zeros = np.zeros(len(counts))
    rate, exposure = (pt.stack([x + zeros for x in xs], axis=1) for xs in (rates, exposures))
    drift = (rate * counts).sum(1)
    placed = Placement()(q + zeros, drift, rate, exposure)
    mode, width, left, right = (placed[k][:, None] for k in range(4))
    lowest, highest = -pt.arcsinh(left / width), pt.arcsinh(right / width)
    grown = pt.exp(lowest + (highest - lowest) * NODES)
    x = mode + width * (grown - 1 / grown) / 2
    log_terms = log_gamma_density(x, pt.atleast_1d(q)[:, None]) + drift[:, None] * x
    for k in range(len(rates)):
        exponent = rate[:, k, None] * x
        log_terms -= exposure[:, k, None] * pt.exp(pt.minimum(exponent, LARGEST_EXPONENT))
    peak = held(log_terms.max(1, keepdims=True))
    step = width * (highest - lowest) * NODES[1]
    return peak[:, 0] + pt.log((pt.exp(log_terms - peak) * step * (grown + 1 / grown) / 2).sum(1))
