"""Learning equilibria of a game that can only be played."""

from markovgames.learning.agent import Agent, Seat
from markovgames.learning.compression import compress
from markovgames.learning.driver import learn
from markovgames.learning.history import HistoryPolicy
from markovgames.learning.methods import METHODS, make_agent
from markovgames.learning.run import Run
from markovgames.learning.sampled_gap import GapEstimate, estimate_gap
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
