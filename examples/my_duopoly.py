"""Solve my duopoly, find its other equilibria, and follow one as a cost changes."""

from itertools import product

import numpy as np

import markovgames as mg

MARKET = 10.0
SUCCESS = 0.6
WEAR = 0.2


def next_levels(level, invests, top):
    """{level: probability}. Investment may add a level, and wear may take one."""
    rise = SUCCESS * invests
    chances = dict.fromkeys(range(max(level - 1, 0), min(level + 1, top) + 1), 0.0)
    for (up, up_chance), (down, down_chance) in product([(1, rise), (0, 1 - rise)], [(1, WEAR), (0, 1 - WEAR)]):
        chances[min(max(level + up - down, 0), top)] += up_chance * down_chance
    return chances


def duopoly(cost, top):
    """Two firms share a market by the quality of their products, and each may pay `cost` to try to improve its own."""

    def step(levels, choices):
        invests = np.array(choices) == "invest"
        appeal = np.exp(np.array(levels) - 1.0)
        profits = MARKET * appeal / (1 + appeal.sum()) - cost * invests
        first, second = (next_levels(level, does, top) for level, does in zip(levels, invests, strict=True))
        return profits, {(one, other): first[one] * second[other] for one, other in product(first, second)}

    # Listing every state first numbers them alike at every cost.
    states = list(product(range(top + 1), repeat=2))
    game = mg.Game.from_function(states, [["wait", "invest"]] * 2, step, discount=0.9, players=["north", "south"])
    return game.replace(initial=np.eye(len(states))[0])


def investing(solution):
    """The long-run share of steps in which north invests."""
    return mg.analysis.long_run_mean(solution.game, solution.policy, lambda levels, choices: choices[0] == "invest")


def main(top=3, priors=20):
    game = duopoly(0.5, top)
    print(mg.solve(game, "nash", stationary=True), end="\n\n")

    found = mg.equilibria.search(game, priors)
    for solution in found:
        print(f"values {solution.value.round(2)}, north invests {investing(solution):.0%} of the time")

    costs = [0.5, 1, 2, 3, 4, 5]
    branch = mg.equilibria.follow(lambda cost: duopoly(cost, top), costs, start=found[0].policy)
    print()
    for cost, solution in zip(costs, branch, strict=True):
        print(f"cost {cost}: values {solution.value.round(2)}, north invests {investing(solution):.0%} of the time")
    return found, branch


if __name__ == "__main__":
    main()
