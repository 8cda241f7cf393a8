"""Run the benchmarks, or those named, and print the table of docs/speed.md."""

import sys

import fleet
import formulas
import gradients
import sampling
import scaling
import simulation
import visits
import waiting

BENCHMARKS = [
    gradients.hierarchical_weibull,
    gradients.time_varying,
    gradients.illness_death,
    gradients.other_families,
    formulas.formula,
    visits.panel,
    visits.panel_growth,
    visits.cav_with_frailty,
    simulation.events_a_second,
    fleet.quarter,
    sampling.frailty,
    sampling.cgd_from_import,
    waiting.joint_frailty,
    waiting.joint_sampling,
    waiting.hawkes,
    waiting.varying_effect,
    waiting.many_moves,
    waiting.first_plot,
    waiting.many_knots,
    waiting.many_states,
    waiting.power_study,
    scaling.growth,
    scaling.ten_million,
]

if __name__ == "__main__":
    by_name = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    print("| Workload | Compared with | Time | Its time | Ratio | Aim |\n|---|---|--:|--:|--:|--:|")
    for name in sys.argv[1:] or by_name:
        by_name[name]()
