"""Solves one of sgamesolver's random games, in an environment that has sgamesolver and need not have markovgames.

Arguments: states, players, actions, seed, and a file for the game, the equilibrium and the seconds taken.
"""

import sys
import time

import numpy as np
import sgamesolver


def main():
    states, players, actions, seed = map(int, sys.argv[1:5])
    game = sgamesolver.SGame.random_game(states, players, actions, delta=0.95, seed=seed)
    started = time.perf_counter()
    homotopy = sgamesolver.homotopy.LogTracing(game, implementation="cython")
    homotopy.solver_setup()
    homotopy.solver.verbose = 0
    homotopy.solve()
    seconds = time.perf_counter() - started
    found = {"strategies": homotopy.equilibrium.strategies} if homotopy.equilibrium else {}
    np.savez(sys.argv[5], rewards=game.u, transitions=game.phi, seconds=seconds, **found)


if __name__ == "__main__":
    main()
