"""A table with columns of every kind, and ways to evaluate models that made their own variables."""

import numpy as np
import pandas as pd
import pymc as pm
from helpers import PYTHON

import pymc_recurrent as pr


def _table(n=60):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {
            "id": range(n),
            "x": rng.normal(3, 2, n),
            "body mass": rng.uniform(1, 4, n),
            "ph.ecog": rng.integers(0, 3, n),
            "treat": np.arange(n) % 2,
            "arm": pd.Categorical(rng.choice(["placebo", "low", "high"], n), ARMS),
            "sex": rng.choice(["m", "f"], n),
            "site": rng.choice(list("abcde"), n),
            "ward": rng.integers(1, 3, n),
        }
    )
    frame = people.loc[people.index.repeat(3)].reset_index(drop=True)
    stop = rng.uniform(0.2, 2, (n, 3)).cumsum(1)
    return frame.assign(
        start=np.column_stack([np.zeros(n), stop[:, :2]]).ravel(),
        stop=stop.ravel(),
        event=np.where(rng.random(3 * n) < 0.5, "flare", None),
        dose=rng.uniform(1, 5, 3 * n),
    )


ARMS = ["placebo", "low", "high", "never used"]
TABLE = _table()


def model_of(process, table=TABLE, **options):
    with pm.Model() as model:
        pr.RecurrentPath("path", process, observed=pr.EventData.from_intervals(table, **options))
    return model


def random_values(model, seed=0):
    """Give each free variable a value near 0, or near 1 if it must be positive."""
    rng = np.random.default_rng(seed)
    values = {}
    for x in model.free_RVs:
        value = rng.normal(0, 0.2, x.type.shape)
        values[x.name] = value if isinstance(x.owner.op, pm.Normal) else np.exp(value)
    return values


def loglik_at(model, values):
    """Give each subject's log-likelihood at some values of the free variables, by name."""
    (path,) = model.observed_RVs
    inputs = path.owner.inputs[1:]
    fixed = {model[name]: np.asarray(value) for name, value in values.items()}
    at = [x.eval(fixed, mode=PYTHON, on_unused_input="ignore") for x in inputs]
    law = path.owner.op.law
    given = dict(zip(law.specification.inputs, at, strict=True))
    with np.errstate(all="ignore"):
        return law.observation.loglikelihood.eval(given, mode=PYTHON, on_unused_input="ignore")


def poisson_loglik(log_rate, table=TABLE):
    """Give each subject's log-likelihood, from the log of a constant rate in each row."""
    rows = table["event"].notna() * log_rate - np.exp(log_rate) * (table["stop"] - table["start"])
    return rows.groupby(table["id"]).sum().to_numpy()


def over_time(values, table=TABLE):
    return np.average(values, weights=table["stop"] - table["start"])
