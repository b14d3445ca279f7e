"""Solvers and certificates against every pure policy, on small games rich in end components, ties and zeros."""

import os
from itertools import product

import numpy as np
import pytest

import markovgames as mg
from enumeration import best_of, deviations, exact_play, is_doubtful, play_values, tangled_game

SEEDS = range(int(os.environ.get("MARKOVGAMES_SEEDS", "15")))
REWARDS = {
    "gains": (0, 0, 0, 0, 1, 2),
    "costs": (0, 0, -1, -2),
    "mixed": (0, 0, 0, 1, -1, -2, -3),
    "huge": (0, -1, -2, -1e30),
}
pytestmark = pytest.mark.filterwarnings("error")


def close(found, expected, floor=0.0):
    return np.allclose(found, np.array(expected, float), rtol=1e-6, atol=floor)


def floor_of(game):
    return 1e-9 * (game.objective_name == "average" or game.rewards.min() < 0 < game.rewards.max())


@pytest.mark.parametrize("objective", ["total", "average"])
@pytest.mark.parametrize("rewards", REWARDS)
def test_an_mdps_answer_is_the_best_pure_policy_and_earns_its_value(rewards, objective):
    for seed in SEEDS:
        game = tangled_game(seed, "mdp", REWARDS[rewards], objective, rare=objective == "total" and rewards != "mixed")
        outcomes = deviations(game, exact_play(mg.Policy.uniform(game)), 0)
        try:
            solution = mg.solve(game)
        except mg.InvalidGame as refusal:
            assert is_doubtful(outcomes) and "cycle through state" in str(refusal), seed
            continue
        best, floor = best_of(outcomes), floor_of(game)
        assert close(solution.values[:, 0], best, floor), seed
        assert close(best, play_values(game, 0, exact_play(solution.policy)), floor), seed
        assert close(solution.certificate.best_values[:, 0], best, floor) and solution.is_within_eps, seed


@pytest.mark.parametrize("objective", ["total", "average"])
@pytest.mark.parametrize("concept", ["cce", "ce"])
def test_the_certificate_of_any_policy(concept, objective):
    for seed, rewards in product(SEEDS, ("gains", "costs", "mixed")):
        game, rng = tangled_game(seed, "general", REWARDS[rewards], objective, states=3), np.random.default_rng(seed)
        chances = np.zeros(game.num_rows)
        for first, count in zip(game.spaces.row_starts, game.actions.prod(axis=1), strict=False):
            np.add.at(chances, first + rng.integers(count, size=3), [0.5, 0.25, 0.25])
        policy = mg.Policy.correlated(game, chances)
        play = exact_play(policy)
        own = [play_values(game, player, play) for player in (0, 1)]
        outcomes = [deviations(game, play, player, concept == "ce") for player in (0, 1)]
        try:
            certificate = mg.certify(game, policy, concept)
        except mg.InvalidGame:
            # Rewards that cancel in a state need not do so for each recommendation.
            assert (concept, rewards) == ("ce", "mixed") or is_doubtful(own) or any(map(is_doubtful, outcomes)), seed
            continue
        for player in (0, 1):
            assert close(certificate.values[:, player], own[player], 1e-12), seed
            assert close(certificate.best_values[:, player], best_of(outcomes[player]), 1e-12), seed
            earned = play_values(game, player, exact_play(certificate.deviation(player).policy))
            assert close(certificate.best_values[:, player], earned, 1e-12), seed
        assert certificate.gap_kind == "exact" and str(certificate.verdict()), seed


@pytest.mark.parametrize("objective", ["total", "average"])
@pytest.mark.parametrize("rewards", ["gains", "costs", "mixed"])
def test_a_turn_based_games_answer_is_the_maximin_of_pure_policies(rewards, objective):
    for seed in SEEDS:
        game = tangled_game(seed, "turns", REWARDS[rewards], objective, states=5)
        plays = [
            deviations(game, [{action: 1} for action in own], 1) for own in product(*map(range, game.actions[:, 0]))
        ]
        if any(map(is_doubtful, plays)):
            continue
        solution = mg.solve(game, "nash")
        assert close(-solution.values[:, 0], np.min([best_of(each) for each in plays], axis=0), floor_of(game)), seed
        assert set(solution.policy.marginals()) <= {0, 1} and solution.is_within_eps, seed


@pytest.mark.parametrize(
    ("kind", "concept", "stationary"),
    [("zero-sum", "nash", True), ("general", "nash", True), ("general", "cce", True), ("general", "ce", True)],
)
def test_no_deviation_pays_where_every_policy_ends_play(kind, concept, stationary):
    for seed in SEEDS[:: 3 if kind == "general" else 1]:
        game = tangled_game(seed, kind, (-1, 0, 1, 2), states=3, ending=0.5)
        counting = mg.Game.from_rows(
            game.actions.prod(axis=1)[:, None], np.ones(game.num_rows), game.transitions, terminating=True
        )
        if np.isinf(mg.solve(counting).values).any():
            continue
        solution = mg.solve(game, concept, stationary=stationary)
        play = exact_play(solution.policy)
        for player in (0, 1):
            assert close(solution.values[:, player], play_values(game, player, play), 1e-6), seed
            best = best_of(deviations(game, play, player, concept == "ce"))
            assert (best <= solution.values[:, player] + 1e-5).all(), seed
