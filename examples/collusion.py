"""Is this collusion an equilibrium? Q-learners set prices in Calvano's game, and we audit what they learned."""

import numba
import numpy as np

import markovgames as mg


@numba.njit
def train(profits, discount, steps, rng):
    """Q-learning with fading exploration. `profits` is (prices, prices, firms), and a state is the last two prices."""
    prices = len(profits)
    tables, chosen, state = np.empty((2, prices**2, prices)), np.zeros(2, np.int64), 0
    tables[:] = profits[:, :, 0].sum(axis=1) / prices / (1 - discount)
    for step in range(steps):
        for firm in range(2):
            explores = rng.random() < np.exp(-12 * step / steps)
            chosen[firm] = int(rng.random() * prices) if explores else tables[firm, state].argmax()
        after = chosen[0] * prices + chosen[1]
        for firm in range(2):
            target = profits[chosen[0], chosen[1], firm] + discount * tables[firm, after].max()
            tables[firm, state, chosen[firm]] += 0.15 * (target - tables[firm, state, chosen[firm]])
        state = after
    return tables, state


def main(prices=15, steps=3_000_000, seed=0):
    game = mg.games.calvano(prices=prices)
    profits = game.rewards[: prices**2].reshape(prices, prices, 2)
    tables, last = train(profits, game.discount[0], steps, np.random.default_rng(seed))
    policy = mg.interop.policy_from_q(game, list(tables), play="greedy")

    shares = mg.analysis.long_run_distribution(game, policy, start=last)
    nash, monopoly = mg.games.calvano_prices()
    mean_price = (shares @ np.array(game.states)).mean()
    print(f"mean price {mean_price:.3f}, between {nash:.3f} in competition and {monopoly:.3f} in a monopoly")

    certificate = mg.certify(game.replace(initial=shares), policy, "nash")
    gains, on_path = certificate.gaps / certificate.values, shares > 0
    for firm, name in enumerate(game.players):
        on, off = gains[on_path, firm].max(), gains[~on_path, firm].max()
        print(f"{name} gains up to {on:.2%} by deviating on the path, and {off:.2%} off it")

    sets, learned = mg.equilibria.payoff_sets(game), certificate.values[last]
    worst, best = sets.best([-1, -1], last), sets.best([1, 1], last)
    place = "inside" if sets.contains(learned, last) else "outside"
    print(f"\nthe learned values {learned.round(3)} lie {place} the set of subgame-perfect payoffs")
    print(f"their sum is {learned.sum():.3f}, and equilibria pay {worst.value.sum():.3f} to {best.value.sum():.3f}")

    print("\nfirm1 cuts its price once, to the lowest:")
    path = mg.analysis.deviation_path(game, policy, player=0, action=0, steps=10, start=shares)
    print(path.round(3))
    return certificate, path


if __name__ == "__main__":
    main()
