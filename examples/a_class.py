"""A class: FrozenLake in three lines, the lock, NoSDE, and a circuit."""

import markovgames as mg


def frozen_lake():
    game = mg.interop.from_gymnasium("FrozenLake-v1")
    solution = mg.solve(game)
    print(f"The best play reaches the goal within {game.horizon} steps with probability {solution.value[0]:.4f}.")
    return solution


def lock(horizon=20):
    game = mg.games.combination_lock(horizon=horizon)
    runs = [mg.learn(game, method, episodes=5000) for method in ("epsilon-greedy", "rmax", "probing")]
    for run in runs:
        print(f"{run.method} opens a lock of {horizon} bits with probability {run.value[0]:.2f}.")
    return runs


def nosde():
    game = mg.games.nosde()
    cycling, stationary = mg.solve(game).policy, mg.solve(game, stationary=True).policy
    sends = "".join("ks"[cycling.marginal(0, 0, step).argmax()] for step in range(30))
    print(f"By backward induction, player 1 keeps (k) and sends (s) in a cycle: {sends}")
    print(f"The only stationary equilibrium sends with probability {stationary.marginal(0, 0)[1]:.4f}.")
    return stationary


def circuit():
    compiled = mg.hardness.compile_circuit(mg.hardness.Circuit.parse("a = 0.5\nz = a - z/2"))
    values = compiled.solve().values
    print(
        f"A game of {compiled.game.num_states} states solves z = 1/2 - z/2 by its equilibrium: z = {values['z']:.4f}."
    )
    return values


if __name__ == "__main__":
    for lesson in (frozen_lake, lock, nosde, circuit):
        lesson()
