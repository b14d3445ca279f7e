"""Learning equilibria of a game that can only be played."""

from markovgames.learning.agent import Agent, Seat
from markovgames.learning.compression import compress
from markovgames.learning.evaluation.sampled_gap import GapEstimate, estimate_gap
from markovgames.learning.learn import learn
from markovgames.learning.methods import METHODS, make_agent
from markovgames.learning.run import Run
from markovgames.simulation.history import HistoryPolicy
from markovgames.simulation.simulator import CompiledSimulator, Simulator

__all__ = [
    "METHODS",
    "Agent",
    "CompiledSimulator",
    "GapEstimate",
    "HistoryPolicy",
    "Run",
    "Seat",
    "Simulator",
    "compress",
    "estimate_gap",
    "learn",
    "make_agent",
]
