"""The log-likelihood of paths, outside any model."""

from pytensor.tensor import TensorVariable

from pymc_recurrent.data import EventData
from pymc_recurrent.observation import observe
from pymc_recurrent.priors import completed
from pymc_recurrent.processes import Process
from pymc_recurrent.processes.specification import specify


def path_loglikelihood(process: Process, data: EventData) -> TensorVariable:
    """Give the log-likelihood of each subject's path, as a symbolic vector.

    It is the sum of the log intensities just before each event, less the integral of the total
    intensity over all time at risk. It needs no model, so it also serves optimisers, unless the
    process has a formula or leaves a parameter out.

    Parameters
    ----------
    process : Process
    data : EventData

    Returns
    -------
    TensorVariable
        In the order of ``data.subjects``. Invalid parameters give -inf.

    Examples
    --------
    >>> rate = pt.dscalar("rate")
    >>> data = pr.EventData.from_times({"A": [2, 5.5, 9], "B": []}, end=10)
    >>> loglik = pr.path_loglikelihood(pr.GapTime(pr.Exponential(rate=rate)), data)
    >>> loglik.eval({rate: 0.3}).round(6)
    array([-6.611918, -3.      ])
    """
    specification, values = specify(completed(process, data, "path"), data)
    return specification.at(observe(specification, data).for_samplers, values)
