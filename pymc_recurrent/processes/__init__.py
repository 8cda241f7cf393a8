"""Clocks, rules and frailty, and the replay of observed paths into spells."""

from pymc_recurrent.processes.clock import Clock, VirtualAge
from pymc_recurrent.processes.clock_system import ClockSystem
from pymc_recurrent.processes.frailty import Frailty, GammaFrailty, LogNormalFrailty
from pymc_recurrent.processes.multi_state import MultiState
from pymc_recurrent.processes.process import Process
from pymc_recurrent.processes.recurrent import CalendarTime, CountDependent, GapTime, Hawkes
from pymc_recurrent.processes.rules import Rules, RulesError, Run

__all__ = [
    "CalendarTime",
    "Clock",
    "ClockSystem",
    "CountDependent",
    "Frailty",
    "GammaFrailty",
    "GapTime",
    "Hawkes",
    "LogNormalFrailty",
    "MultiState",
    "Process",
    "Rules",
    "RulesError",
    "Run",
    "VirtualAge",
]
