"""Learning equilibria of a game that can only be played."""

from markovgames.learning.simulator import CompiledSimulator, Simulator

__all__ = ["CompiledSimulator", "Simulator"]
