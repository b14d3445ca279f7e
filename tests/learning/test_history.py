from dataclasses import replace
from functools import cache, reduce

import numpy as np
import pytest
from hypothesis import given, settings

import markovgames as mg
import naive
from learning_aids import same_policy
from sample_games import random_game, seeds, timings


def naive_bound(game, policy):
    """The values, and those of a deviator who sees the pointer, by recursion on the definition."""
    horizon, players = policy.num_steps, range(game.num_players)

    @cache
    def at(step, state, pointer):
        if step == horizon:
            values, gaps = (0, 0) if game.horizon else naive.evaluate(game, mg.Policy.uniform(game))
            return (np.zeros((game.num_states, len(players))) + [[[0]], [[1]]] * np.array(gaps) + values)[:, state]
        visits, counts = np.flatnonzero(policy.cells[:pointer] == step * game.num_states + state), game.actions[state]
        steps = (horizon + 1) / (horizon + 1 + np.arange(len(visits)))
        draws = []
        for index, visit in enumerate(visits):
            flat = policy.strategies[policy.places[visit] : policy.places[visit + 1]].astype(float)
            strategies = [own / own.sum() for own in np.split(flat, counts.cumsum()[:-1])]
            draws.append((steps[index] * np.prod(1 - steps[index + 1 :]), visit, strategies))
        value, replies = np.zeros(len(players)), [0] * len(players)
        for weight, visit, strategies in draws or [(1, 0, [np.full(count, 1 / count) for count in counts])]:
            later = np.array([at(step + 1, successor, visit) for successor in range(game.num_states)])
            follow, leave = (naive.stage_tables(game, step, later[:, kind])[state] for kind in range(2))
            joint = weight * reduce(np.multiply.outer, strategies)
            value += np.tensordot(joint, follow, joint.ndim)
            for player in players:
                against = joint.sum(axis=player, keepdims=True) * leave[..., player]
                replies[player] += np.moveaxis(against, player, 0).reshape(counts[player], -1).sum(axis=1)
        return np.array([value, [reply.max() for reply in replies]])

    return np.tensordot(game.initial, [at(0, state, len(policy.cells)) for state in range(game.num_states)], 1)


@settings(max_examples=20)
@given(seeds, timings)
def test_the_bound_matches_its_definition(seed, timing):
    game = random_game(seed, states=3, **timing)
    run = mg.learn(game, "v-learning", episodes=8, seed=seed, horizon=timing.get("horizon", 3))
    value, best = naive_bound(game, run.policy)
    assert run.gap_kind == "upper bound"
    assert run.value == pytest.approx(value)
    assert run.policy.bound(game).player_gaps == pytest.approx(best - value, abs=1e-9)


def play(game, policy, episodes, deviation=None):
    """The first player's mean return, when it obeys or always plays `deviation`."""
    rng = np.random.default_rng(0)
    states, pointers, total = rng.choice(game.num_states, episodes, p=game.initial), policy.begin(episodes, rng), 0
    for step in range(game.horizon):
        actions, pointers = policy.act(step, states, pointers, rng)
        actions[:, 0] = actions[:, 0] if deviation is None else deviation
        rewards, states = game.layer(step).draw(
            game.spaces.row_starts[states] + game.spaces.join_actions(states, actions), rng
        )
        total += rewards[:, 0].mean()
    return total


@pytest.mark.parametrize("episodes", [3, 300])
def test_playing_earns_the_value_and_deviating_no_more_than_the_bound(episodes):
    game = random_game(5, states=3, players=2, actions=2, horizon=3)
    run = mg.learn(game, "v-learning", episodes=episodes)
    assert play(game, run.policy, 60_000) == pytest.approx(run.value[0], abs=0.008)
    assert max(play(game, run.policy, 20_000, action) for action in range(2)) < run.value[0] + run.gap + 0.015


def test_it_saves_and_loads(tmp_path):
    game = random_game(5, states=3, players=2, horizon=3)
    run = mg.learn(game, "v-learning", episodes=50)
    run.policy.save(tmp_path / "policy.zip")
    loaded = mg.load_policy(tmp_path / "policy.zip", game)
    assert same_policy(loaded, run.policy) and loaded.bound(game).gap == run.gap
    with pytest.raises(mg.InvalidPolicy, match="horizon is 2"):
        loaded.bound(game.replace(horizon=2))
    for damage in (
        {"cells": loaded.cells + 9},
        {"strategies": loaded.strategies[1:]},
        {"strategies": loaded.strategies * 2},
    ):
        replace(loaded, **damage).save(tmp_path / "damaged.zip")
        with pytest.raises(mg.InvalidPolicy, match=r"damaged\.zip"):
            mg.load_policy(tmp_path / "damaged.zip")
