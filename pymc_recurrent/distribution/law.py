"""All that a `RecurrentPath` knows besides its parameters."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable

from pymc_recurrent.data import DataError, EventData
from pymc_recurrent.data.problems import Problems
from pymc_recurrent.observation import Observation, observe
from pymc_recurrent.simulation.paths import PathSampler

MANY_BYTES = 2 * 2**30
"""PyMC keeps every predictive draw, so a warning comes when they have taken this much."""


class PathLaw:
    """The distribution of what an observation shows. It checks, converts and scores values.

    Attributes
    ----------
    observation : Observation
    coords : dict
        Those of the model in which it was built, as they were then.
    """

    def __init__(self, observation: Observation, coords: dict[str, Any]) -> None:
        self.observation, self.coords, self.shape = observation, coords, observation.shape
        self.specification, self.data = observation.specification, observation.data

    def encode(self, data: EventData) -> np.ndarray:
        """Make a value, and refuse data that differ from the path's in anything that it omits."""
        if not np.array_equal(data.subjects, self.data.subjects):
            raise DataError(
                "The data have other subjects than the path. "
                "To score them, use pr.path_loglikelihood(process, data)."
            )
        value = self.observation.encode(data)
        if data is self.data:
            return value
        given, implied = (
            observe(self.specification, x).design() for x in (data, self.decode(value))
        )
        differs = [
            a.shape != b.shape or not np.allclose(a, b, 1e-12, 0, True)
            for a, b in zip(given, implied, strict=True)
        ]
        problems = Problems(data.subjects)
        problems.add(
            "other windows or covariates",
            np.array(differs),
            None,
            lambda i: "has other time at risk, covariates or history at entry than in the path",
            "A value holds only events. Score these data with pr.path_loglikelihood.",
        )
        problems.raise_if_any()
        return value

    def decode(self, value: np.ndarray) -> EventData:
        """Give the data that a value stands for."""
        if np.shape(value) != self.shape:
            raise ValueError(
                f"A value of this path has shape {self.shape}, not {np.shape(value)}. "
                "Make one with pr.as_value(path, data)."
            )
        return self.observation.decode(np.asarray(value, np.float64))

    def loglikelihood(self, value: np.ndarray) -> TensorVariable:
        """Score a value, as a graph of the specification's placeholders."""
        if self._is_own(value):
            return self.observation.for_samplers
        return observe(self.specification, self.decode(value)).for_samplers

    def _is_own(self, value: np.ndarray) -> bool:
        try:
            return np.array_equal(value, self.encode(self.data))
        except ValueError:  # The path's data serve only as windows, and their events do not fit it.
            return False


class ValueSampler:
    """Draws values of a path, and warns once if they leave something out or fill the memory."""

    def __init__(self, law: PathLaw) -> None:
        self._observation, self._warned, self._drawn = law.observation, False, 0

    @cached_property
    def _sampler(self) -> PathSampler:
        return PathSampler(self._observation.windows)

    def __call__(self, seed: Any, values: Sequence[np.ndarray]) -> np.ndarray:
        observation, rng = self._observation, np.random.default_rng(np.asarray(seed))
        value, loss = observation.pack(self._sampler.draw(values, rng, observation.capacity))
        if loss and not self._warned:
            self._warned = True
            warnings.warn(loss, stacklevel=2)
        self._drawn += 1
        if self._drawn == MANY_BYTES // value.nbytes + 1:
            warnings.warn(
                f"The first {self._drawn:,} draws of this path take over {MANY_BYTES / 2**30:g} "
                "GiB. If there are many to come, stop and thin the posterior, as in "
                "idata.sel(draw=slice(None, None, 10)).",
                stacklevel=2,
            )
        return value
