"""Plans of actions, costs, and forecasts on the calendar, against closed forms."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import (
    actions,
    assert_mean,
    axes_of,
    constant,
    fixed_model,
    rate,
    read,
    table,
    times,
    windows,
)

import pymc_recurrent as pr
from pymc_recurrent.simulation import simulator

QUARTER = "2025-01-01", "2025-04-01"
WEAR = pr.CalendarTime(pr.Weibull(2, 100), age_kept={"overhaul": 0})


def repairable(hazard=rate, unit=1.0):
    clocks = [
        pr.Clock("fail", hazard(0.2 * unit), "up", "down"),
        pr.Clock("repair", hazard(unit), "down", "up"),
    ]
    return pr.MultiState(clocks, initial="up")


def simulated_rate(value):
    """A constant hazard for which there is no closed form."""
    return pr.Weibull(1, 1 / value)


BOTH_WAYS = pytest.mark.parametrize(("hazard", "rel"), [(rate, 1e-8), (simulated_rate, 0.01)])


@BOTH_WAYS
def test_known_costs(hazard, rel):
    fit = fixed_model(pr.GapTime(hazard(0.5)), windows(1, 1))
    cost = pr.cumulative_cost(times=10, per_event={"event": 100}, discount=0.1, **fit)
    assert cost.dims == ("chain", "draw", "time")
    assert cost.item() == pytest.approx(316.060279, rel=rel)
    fit = fixed_model(repairable(hazard), windows(1, 1))
    cost = pr.cumulative_cost(times=10, per_time={"down": 50}, **fit)
    assert cost.item() == pytest.approx(76.388932, rel=rel)
    # The chance of being down is (1 - exp(-1.2 t)) / 6.
    down = (-np.expm1(-1) / 0.1 + np.expm1(-13) / 1.3) / 6
    cost = pr.cumulative_cost(
        times=10, per_event={"repair": 7}, per_time={"down": 50}, discount=0.1, **fit
    )
    assert cost.item() == pytest.approx(57 * down, rel=rel)


@BOTH_WAYS
def test_an_action_is_paid_for_while_the_path_goes_on(hazard, rel):
    process = pr.MultiState([pr.Clock("death", hazard(0.1), target="dead")])
    options = {"per_event": {"dose": 10}, "discount": 0.05, "actions": {"dose": 0.1 * 3}}
    cost = pr.cumulative_cost(times=[0.9, 6], **options, **fixed_model(process, windows(1, 1)))
    expected = (10 * np.exp(-0.15 * 0.3 * np.arange(1, 21))).cumsum()[[2, -1]]
    np.testing.assert_allclose(cost[0, 0], expected, rtol=rel)


def test_a_plan_is_an_interval_or_a_table():
    fit = fixed_model(WEAR, windows(2, 1))
    for plan in ({"overhaul": 180}, actions((180, "overhaul"), (360, "overhaul"))):
        assert pr.mean_cumulative(times=400, actions=plan, **fit).item() == pytest.approx(6.64)
    own = actions((200, "overhaul")).assign(id=1)
    means = pr.mean_cumulative(times=400, by="subject", actions=own, **fit)
    np.testing.assert_allclose(means.squeeze(), [16, 8])
    assert pr.mean_cumulative(times=400, actions={}, **fit).item() == pytest.approx(16)


def test_a_forecast_carries_on_from_the_last_action():
    data = times([], 300).with_actions(actions((250, "overhaul"), (320, "overhaul")))
    ahead = pr.forecast(
        horizon=[50, 100],
        actions={"overhaul": 100},
        per_event={"overhaul": 9},
        **fixed_model(WEAR, data),
    ).squeeze()
    np.testing.assert_allclose(ahead["expected_count"], [0.75, 1])
    np.testing.assert_allclose(ahead[["expected_cost", "simulated_cost"]].to_dataarray(), 9)
    assert ahead["last_seen"] == 300


def test_plans_share_random_numbers():
    process = pr.GapTime(pr.Weibull(2, 100), age_kept={"service": 0.5})
    fit = fixed_model(process, windows(300, 1).with_actions(actions()))
    a, b = (
        pr.forecast(horizon=400, actions={"service": every}, n_paths=1, **fit)["simulated_count"]
        for every in (30, 45)
    )
    assert np.corrcoef(a.values.ravel(), b.values.ravel())[0, 1] > 0.85


class Inspected(pr.Rules):
    """A failure stays hidden until the next inspection."""

    states = ("up", "down")

    def start(self, run):
        run.enable("fail")

    def step(self, run, event):
        run.state = "down" if event == "fail" else "up"
        if event == "inspect":
            run.enable("fail")


@pytest.mark.parametrize("value", [0.5, 0.001])
def test_rules_can_wait_for_an_action(value):
    fit = fixed_model(pr.ClockSystem({"fail": rate(value)}, Inspected()), windows(1, 1))
    options = {"times": 6, "actions": {"inspect": 2}, "n_paths": 3000, **fit}
    chance = -np.expm1(-2 * value)
    assert pr.mean_cumulative(**options).item() == pytest.approx(3 * chance, rel=0.02)
    down = pr.time_in_state(**options).sel(state="down").item()
    assert down == pytest.approx(6 - 3 * chance / value, rel=0.03)
    assert pr.cumulative_cost(per_event={"inspect": 1}, **options).item() == pytest.approx(3)


def fleet(*ends, installed="2020-01-01"):
    frame = pd.DataFrame({"id": range(len(ends)), "start": installed, "stop": ends, "event": None})
    return read(frame, unit="days")


def test_stale_records():
    fit = fixed_model(constant(0.01), fleet(*["2022-06-01"] * 10, *["2025-01-01"] * 10))
    with pytest.raises(pr.DataError, match=r'Subject 0 was last seen at 2022-06-01.*stale="drop"'):
        pr.forecast(between=QUARTER, **fit)
    for stale, total in (("drop", 9), ("simulate", 18)):
        ahead = pr.forecast(between=QUARTER, stale=stale, **fit)
        assert ahead["expected_count"].sum() == pytest.approx(total)
    assert ahead["last_seen"][0] == np.datetime64("2022-06-01")
    ahead = pr.forecast(horizon=pd.Timedelta(weeks=2), **fit)
    assert ahead["expected_count"].sum() == pytest.approx(2.8)


@BOTH_WAYS
def test_a_later_period_and_units_yet_to_be_installed(hazard, rel):
    installed = ["2020-01-01", "2025-03-02", "2025-06-01"]
    units = pd.DataFrame({"id": range(3), "installed": installed})
    log = pd.DataFrame({"id": [0], "time": ["2024-12-01"], "event": ["fail"]})
    data = pr.EventData.from_events(
        log, end="2024-12-22", subjects=units, origin="installed", unit="D"
    )
    fit = fixed_model(repairable(hazard, 0.05), data, 400)
    options = {"between": QUARTER, "per_time": {"up": 1}, "discount": 0.01, "n_paths": 300}
    ahead = pr.forecast(**options, **fit).squeeze()

    def up(excess, span, discount=1e-12):
        """Integrate the chance of being up, which is 5 / 6 + excess * exp(-0.06 t)."""
        pace = 0.06 + discount
        return (
            -5 / 6 * np.expm1(-discount * span) / discount - excess * np.expm1(-pace * span) / pace
        )

    excess = -5 / 6 * np.exp(-0.6)
    times_up = np.array([up(excess, 90), up(1 / 6, 30), 0])
    costs = [up(excess, 90, 0.01), np.exp(-0.6) * up(1 / 6, 30, 0.01), 0]
    own = ahead.sel(state="up", event="fail")
    for name, expected in (("time_in_state", times_up), ("cost", costs), ("count", times_up / 100)):
        exact = own[name if name in own else f"expected_{name}"]
        np.testing.assert_allclose(exact.mean("draw"), expected, rtol=rel)
        assert_mean(own[f"simulated_{name}"], expected)
    np.testing.assert_allclose(ahead["time_in_state"].sum("state")[0], [90, 30, 0])
    assert_mean(np.isfinite(own["time_to_next"]), own["probability"].mean("draw").values)
    assert own["probability"].mean("draw")[1] == pytest.approx(-np.expm1(-0.3), rel=rel)
    paths = pr.forecast_paths(between=QUARTER, **fit)
    assert len(paths) == ahead["simulated_count"].sum() and paths["date"].between(*QUARTER).all()


def test_a_discounted_power_law_on_the_calendar():
    fit = fixed_model(
        pr.CalendarTime(pr.Weibull(2, 100)), fleet("2024-12-22", installed="2024-12-02")
    )
    cost = pr.forecast(between=QUARTER, per_event=1, discount=0.01, **fit)["expected_cost"]
    assert cost.item() == pytest.approx(2e-4 * (13_000 - 22_000 * np.exp(-0.9)), rel=1e-8)


def test_scrapped_units_are_not_stale_and_cost_nothing():
    frame = table((1, "2020-01-01", "2021-01-01", "scrap"), (2, "2020-01-01", "2025-01-01", None))
    clocks = [pr.Clock("scrap", rate(1e-9), target="gone"), pr.Clock("fail", pr.Weibull(1, 100))]
    fit = fixed_model(pr.MultiState(clocks), read(frame, unit="D"))
    ahead = pr.forecast(between=QUARTER, actions={"oil": 30}, per_event={"oil": 1}, **fit)
    # The oil was never changed, so the first is overdue.
    np.testing.assert_allclose(ahead["expected_cost"].squeeze(), [0, 4], atol=1e-5)


def test_scores_take_the_logged_actions_or_a_plan():
    data = times([100, 250], 300).with_actions(actions((180, "overhaul")))
    fit = fixed_model(WEAR, data)
    options = {
        "idata": fit["idata"],
        "model": fit["model"],
        "data": data,
        "since": 150,
        "horizon": 50,
    }
    logged, planned = pr.score(**options), pr.score(**options, actions={})
    assert logged["log_score"].item() == pytest.approx(-1.03)
    assert logged["risk"].item() == pytest.approx(-np.expm1(-1.03))
    assert planned["risk"].item() == pytest.approx(-np.expm1(-1.75))
    xr.testing.assert_equal(logged["log_score"], planned["log_score"])


def test_a_path_that_ended_needs_its_planned_actions_to_be_simulated():
    process = pr.SingleEvent(pr.Weibull(2, 100), age_kept={"service": 0})
    data, log = times([50], 50, follow_up=200), actions((30, "service"))
    with pytest.raises(pr.DataError, match="planned=True"):
        pr.simulate(process, data.with_actions(log))
    again = pr.simulate(process, pr.simulate(process, data.with_actions(log, planned=True), 1), 2)
    assert "service (1)" in repr(again)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 9}, "say what will be done"),
        ({"horizon": 9, "actions": {"overhual": 9}}, "Did you mean 'overhaul'"),
        ({"horizon": 9, "actions": {"overhaul": 0}}, "above 0"),
        ({"horizon": 1e9, "actions": {"overhaul": 1}}, "the limit is"),
        ({"horizon": 9, "actions": actions((9, "overhaul")).assign(id=0)}, "without it"),
        ({"horizon": 9, "actions": actions((9, "overhaul"))}, "own clock"),
        ({"horizon": 9, "actions": {"paint": 3}}, "has no cost"),
        ({"horizon": 9, "actions": {}, "per_event": {"evnt": 1}}, "Did you mean 'event'"),
        ({"horizon": 9, "actions": {}, "per_time": {"down": 1}}, "no states"),
        ({"horizon": 9, "between": QUARTER}, "either horizon"),
        ({"horizon": 9, "stale": "drop"}, "goes with between"),
        ({"between": ("2024-06-01", "2025-04-01")}, "data.until"),
        ({"between": QUARTER[::-1]}, "end after it starts"),
        ({"between": (2000, 2090)}, "needs dates"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pr.forecast(**options, **fixed_model(WEAR, fleet("2025-01-01").with_actions(actions())))


@pytest.mark.parametrize("backend", ["matplotlib", "bokeh", "plotly"])
def test_plots_of_a_fleet(backend):
    units = fleet("2025-01-01", "2025-01-01", installed=["2024-01-01", "2024-06-01"])
    log = pd.DataFrame({"id": [0, 1], "time": "2024-09-01", "action": "overhaul"})
    data = pr.simulate(WEAR, units.with_actions(log), 1)
    options = {"backend": backend, **fixed_model(WEAR, data, 20)}
    plots = [
        pr.plot_events(data, calendar=True, backend=backend),
        pr.plot_forecast(
            between=QUARTER, actions={"overhaul": 30}, per_event={"overhaul": 5}, **options
        ),
        pr.plot_mean_cumulative(log_log=True, actions={}, **options),
    ]
    assert [plot.viz["plot"].size for plot in plots] == [1, 3, 1]
    if backend == "matplotlib":
        timeline, cost, power_law = (axes_of(plot)[-1] for plot in plots)
        ticks = {x.get_text(): x.get_position()[0] for x in cost.get_xticklabels()}
        assert ticks["Mar\n2025"] == pytest.approx(59) and cost.lines[0].get_ydata()[-1] == 40
        assert np.nanmax(abs(timeline.lines[1].get_xdata() - 244)) == 0
        x, y = np.log(power_law.lines[0].get_data())
        assert power_law.get_yscale() == "log" and np.polyfit(x[-9:], y[-9:], 1)[
            0
        ] == pytest.approx(2)


def test_the_number_of_cores_does_not_change_a_forecast(monkeypatch):
    fit = fixed_model(repairable(simulated_rate), windows(50, 1), 20)
    results = []
    for threads in (1, 5):
        monkeypatch.setattr(simulator, "THREADS", threads)
        results.append(pr.forecast(horizon=9, n_paths=30, **fit))
    xr.testing.assert_identical(*results)


def test_what_the_log_has_after_a_stale_record_was_done():
    log = pd.DataFrame({"id": [0], "time": "2024-12-22", "action": "overhaul"})
    fit = fixed_model(WEAR, fleet("2024-10-01", "2025-01-01").with_actions(log))
    ahead = pr.forecast(between=QUARTER, stale="simulate", actions={}, **fit)
    assert ahead["expected_count"].sel(subject=0).item() == pytest.approx(0.99)


def test_dropping_a_record_that_is_only_late_warns():
    with pytest.warns(UserWarning, match="leaves out 1 of 2"):
        fit = fixed_model(constant(1), fleet("2024-12-31", "2025-01-01"))
        pr.forecast(between=QUARTER, stale="drop", **fit)


def test_a_plan_for_a_fleet_serves_for_new_units_a_part_of_it_and_costs_alone():
    data = fleet("2025-01-01", "2025-03-01", installed=["2024-01-01", "2025-03-01"])
    fit = fixed_model(WEAR, data.with_actions(actions()))
    plan = actions(("2025-02-01", "paint"), ("2025-03-05", "paint"))
    options = {"between": QUARTER, "per_event": {"paint": 1}, **fit}
    assert pr.forecast(actions=plan, **options)["expected_cost"].values.ravel().tolist() == [2, 1]
    part = data.with_actions(actions()).subset(1)
    assert pr.forecast(actions=plan.assign(id=[0, 1]), data=part, **options)["expected_cost"] == 1


def test_customers_start_at_their_first_purchase():
    log = pd.DataFrame({"id": [1, 1, 2], "time": ["2024-01-01", "2024-01-05", "2024-01-21"]})
    options = {"event": None, "end": "2024-01-31", "unit": "D", "index_event": True}
    data = pr.EventData.from_events(log, subjects=pd.DataFrame({"id": [1, 2]}), **options)
    assert data.summary()[["events", "time_at_risk"]].to_numpy().tolist() == [[1, 40]]


@pytest.mark.parametrize(
    ("every", "expected"),
    [(100, 0.9**2.5), (102, 1.02**2.5 - 1.01**2.5 + 0.89**2.5), (50, 0.5**2.5 + 0.4**2.5)],
)
def test_a_service_that_is_overdue_is_done_at_once(every, expected):
    data = windows(1, 201).with_actions(actions((100, "service")))
    process = pr.CalendarTime(pr.Weibull(2.5, 100), age_kept={"service": 0})
    ahead = pr.forecast(horizon=90, actions={"service": every}, **fixed_model(process, data))
    assert ahead["expected_count"].item() == pytest.approx(expected)
