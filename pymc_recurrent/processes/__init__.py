"""Clocks, rules and frailty, and the replay of observed paths into spells."""

from pymc_recurrent.clocks.clock import Clock, VirtualAge
from pymc_recurrent.clocks.rules import Rules, RulesError, Run
from pymc_recurrent.frailty.base import Frailty, GammaFrailty, LogNormalFrailty
from pymc_recurrent.processes.clock_system import ClockSystem
from pymc_recurrent.processes.multi_state import MultiState
from pymc_recurrent.processes.process import Process
from pymc_recurrent.processes.recurrent import CalendarTime, CountDependent, GapTime, Hawkes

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
