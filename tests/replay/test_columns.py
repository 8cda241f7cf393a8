"""Covariates, and positions among labels, as the clocks read them."""

import numpy as np
import pymc as pm
import pytest
from helpers import UNIT, illness_death, intervals, loglik, nested

import pymc_recurrent as pr


def test_a_covariate_is_needed_only_where_a_clock_reads_it():
    columns = ["id", "start", "stop", "event", "onset"]
    data = intervals((1, 0, 2, "ill", None), (1, 2, 3, None, 2), columns=columns)
    assert loglik(illness_death(UNIT, UNIT, pr.Exponential(rate=pr.col("onset"))), data) == -6


def test_index_follows_the_models_coordinate():
    data = nested(4, 2, 1)
    with pm.Model(coords={"site": [5, 1, 0]}) as model:
        log_rate = pm.Normal("u", dims="site")[pr.index("centre", dim="site")]
        process = pr.GapTime(pr.Exponential(rate=1), log_rate)
        with pytest.raises(
            ValueError, match="counts among 2 labels, but indexes a variable of length 3"
        ):
            pr.path_loglikelihood(
                pr.GapTime(pr.Exponential(rate=1), model["u"][pr.index("centre")]), data
            )
    value = pr.path_loglikelihood(process, data).eval({model["u"]: np.log([9, 2, 3])})
    np.testing.assert_allclose(value, [-3, -2, -3, -2])
    with pytest.raises(
        pr.DataError, match="Subject 2 has centre 2, which is not in the coordinate"
    ):
        pr.path_loglikelihood(process, nested(4, 3, 1))


def test_index_refuses_a_variable_along_other_labels():
    with pm.Model(coords={"site": [1, 0]}), pytest.raises(ValueError, match="dim='site'"):
        log_hr = (2 * pm.Normal("u", dims="site"))[pr.index("centre")]
        pr.path_loglikelihood(pr.GapTime(pr.Exponential(rate=1), log_hr), nested(4, 2, 1))
