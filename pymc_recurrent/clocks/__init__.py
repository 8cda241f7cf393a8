"""Clocks, and what enables and disables them: a graph of states, or rules."""

from pymc_recurrent.clocks.clock import Clock
from pymc_recurrent.clocks.entry_state import Entry
from pymc_recurrent.clocks.rule_set import RuleSet
from pymc_recurrent.clocks.rules import Rules, RulesError, Run
from pymc_recurrent.clocks.state_graph import StateGraph
from pymc_recurrent.clocks.structure import Structure

__all__ = ["Clock", "Entry", "RuleSet", "Rules", "RulesError", "Run", "StateGraph", "Structure"]
