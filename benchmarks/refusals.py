"""How often correct tables are refused, by the guards that have to guess.

Each table is simulated with NumPy, at a random size. It is read, given to a model with a formula
and default priors, simulated again, and forecast from.
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pytensor.compile.mode import Mode

import pymc_recurrent as pr

TABLES, GOAL = 500, 0.01


def cohort(rng):
    n = int(np.exp(rng.uniform(np.log(20), np.log(600))))
    ages, arms = rng.uniform(40, 80, n).round(rng.choice([0, 2])), rng.permutation(n) % 2
    return pd.DataFrame({"id": range(n), "age": ages, "arm": arms})


def rounded(rng):
    """Choose how times in years are kept: exactly, or in whole days."""
    return (lambda t: t) if rng.random() < 0.5 else (lambda t: np.ceil(t * 365.25) / 365.25)


def survival(people, start, end, rate, rng):
    keep, n = rounded(rng), len(people)
    death = start + rng.exponential(size=n) / (rate * np.exp(0.03 * (people["age"] - 60)))
    start = np.floor(start * 365.25) / 365.25
    table = people.assign(start=start, stop=keep(np.minimum(death, end)), event=death < end)
    return pr.EventData.from_intervals(table, last_event=0)


def recurrences(people, end, rate, rng):
    """Give each subject's events as a log, with a closing row."""
    counts = rng.poisson(rate * end * rng.gamma(2, 0.5, len(people)))
    who, keep = np.repeat(people["id"].to_numpy(), counts), rounded(rng)
    log = pd.DataFrame({"id": who, "time": keep(end[who] * rng.random(len(who))), "event": "fail"})
    log = log[log["time"] < keep(end)[who]].drop_duplicates()
    return log, pd.DataFrame({"id": people["id"], "time": keep(end)})


def trial(rng):
    """Recurrences and death, with staggered entry, losses, and a dose that is set at visits."""
    people = cohort(rng)
    n = len(people)
    end, death = np.minimum(rng.uniform(1, 3, n), rng.exponential(10, n)), rng.exponential(6, n)
    log, closing = recurrences(people, np.minimum(end, death), 1.0, rng)
    log = pd.concat([log, closing.assign(event=np.where(death < end, "death", None))])
    doses = people[["id"]].merge(pd.DataFrame({"time": [0, 0.5, 1, 2]}), how="cross")
    data = pr.EventData.from_events(log, subjects=people)
    data = data.with_measurements(doses.assign(dose=rng.integers(1, 4, len(doses))), planned=False)
    clocks = [
        pr.Clock("fail", pr.Weibull(), log_hr="arm + age + dose"),
        pr.Clock("death", pr.Weibull(), target="dead", log_hr="arm + age"),
    ]
    # As one table of rows, nothing says that the doses were measurements.
    return pr.EventData.from_intervals(data.to_frame()), pr.MultiState(clocks)


def registry(rng):
    """Follow-up ends on one date, so the year of diagnosis decides its length."""
    people = cohort(rng)
    year, rate = rng.uniform(2005, 2020, len(people)), rng.choice([0.01, 0.1, 1])
    people["year"] = np.floor(year) if rng.random() < 0.5 else year
    data = survival(people, 0 * year, 2020.5 - year, rate, rng)
    return data, pr.SingleEvent(pr.Weibull(), "age + year")


def late_entry(rng):
    people = cohort(rng)
    entry = rng.uniform(0, 5, len(people))
    data = survival(people, entry, entry + rng.exponential(5, len(people)), 0.15, rng)
    return data, pr.SingleEvent(pr.Weibull(), "arm + age")


def age_as_time(rng):
    """Follow-up may be short beside the range of ages, and the year of birth is a covariate."""
    people = cohort(rng)
    year = rng.uniform(2000, 2000 + rng.choice([0.2, 5]), len(people))
    people["born"] = year - people["age"]
    end = year.max() + rng.choice([0.5, 10]) - people["born"]
    data = survival(people, people["age"], end, rng.choice([0.03, 0.3]), rng)
    return data, pr.SingleEvent(pr.Gompertz(), "arm + born")


def fleet(rng):
    """Units are installed over years, and the log has dates and only failures."""
    people = cohort(rng)
    today, age = pd.Timestamp("2025-01-01"), rng.integers(30, 2000, len(people))
    people = people.assign(installed=today - pd.to_timedelta(age, "D"), build=-age // 90)
    log = recurrences(people, age / 365.25, rng.choice([0.1, 2]), rng)[0]
    days = pd.to_timedelta(np.ceil(log["time"] * 365.25), "D")
    log["time"] = people["installed"].to_numpy()[log["id"]] + days
    options = {"end": today, "subjects": people, "origin": "installed", "unit": "days"}
    data = pr.EventData.from_events(log[log["time"] <= today].drop_duplicates(), **options)
    return data, pr.CalendarTime(pr.Weibull(), "arm + build")


def visits(rng):
    """Illness and death, at visits that may be irregular, with dates of death."""
    people = cohort(rng)
    n = len(people)
    onset, death = rng.exponential(4, n), rng.exponential(12, n)
    death = np.where(onset < death, onset + rng.exponential(4, n), death)
    table = people.merge(
        pd.DataFrame({"time": np.arange(rng.integers(3, 8), dtype=float)}), how="cross"
    )
    table["time"] += (table["time"] > 0) * rng.choice([0, 0.4]) * rng.random(len(table))
    table["state"] = np.where(table["time"] < onset[table["id"]], "well", "ill")
    deaths = people.assign(time=death, state="dead")[death < table.groupby("id")["time"].max()]
    table = pd.concat([table[table["time"] < death[table["id"]]], deaths])
    moves = {"well": ["ill", "dead"], "ill": "dead"}
    process = pr.MultiState.from_moves(moves, pr.Exponential(), "arm + age")
    return pr.EventData.from_visits(table, exact="dead"), process


def counts(rng):
    """Two to four intervals for each subject, at a rate that may rise, and an offset."""
    people = cohort(rng)[: rng.choice([6, 20, 600])]
    table = people.merge(pd.DataFrame({"start": np.arange(rng.integers(2, 5))}), how="cross")
    table = table.assign(stop=table["start"] + rng.uniform(0.7, 1, len(table)))
    rate = rng.choice([0.2, 3]) * rng.choice([1, 1.2]) ** table["start"]
    table["count"] = rng.poisson(rate * (table["stop"] - table["start"]))
    process = pr.CalendarTime(pr.Weibull(), "age + offset(log(age))")
    return pr.EventData.from_counts(table), process


def medians(model):
    """Give a posterior of one draw, at the middle of the priors."""
    places = model.replace_rvs_by_values(model.free_RVs)
    point = {x: np.zeros(x.type.shape) for x in model.value_vars}
    options = {"mode": Mode("py", None), "on_unused_input": "ignore"}
    values = {x.name: y.eval(point, **options) for x, y in zip(model.free_RVs, places, strict=True)}
    draws = xr.Dataset(values).expand_dims(chain=[0], draw=[0])
    return xr.DataTree.from_dict({"posterior": draws})


def refusal(design, seed):
    """Give the message with which one table is refused, or None."""
    try:
        data, process = design(np.random.default_rng(seed))
        with pm.Model() as model:
            pr.RecurrentPath("path", process, observed=data)
            idata = medians(model)
            pr.mean_cumulative(idata, 1, n_paths=1)
            if data.seen is None:
                pr.forecast(idata, 1, n_paths=1)
            values = {x: idata.posterior[x.name].item() for x in model.free_RVs}
        pm.draw(pm.do(model, values)["path"], random_seed=seed, mode="FAST_COMPILE")
    except ValueError as error:
        return str(error)
    return None


def messages(design):
    return [message for seed in range(TABLES) if (message := refusal(design, seed))]


if __name__ == "__main__":
    designs = [trial, registry, late_entry, age_as_time, fleet, visits, counts]
    print(f"| Design | Refused, of {TABLES} |\n|---|--:|")
    with ProcessPoolExecutor() as pool:
        found = list(pool.map(messages, designs))
    for design, own in zip(designs, found, strict=True):
        print(f"| {design.__name__.replace('_', ' ')} | {len(own)} |")
    for design, own in zip(designs, found, strict=True):
        for message, times in Counter(x[:100] for x in own).items():
            print(f"{design.__name__}, {times} times: {message}")
    sys.exit(int(max(map(len, found)) >= GOAL * TABLES))
