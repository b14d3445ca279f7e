from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import markovgames as mg
import naive
from markovgames import hardness
from markovgames.hardness import Circuit, Comparison, Sum, compile_circuit, random_circuit
from sample_games import policy_kinds, random_game, random_policy, seeds

FIRST = Circuit.parse("a = 0.5\nz = a - z/2")
SECOND = Circuit.parse("a = 0.5\nz = 0.75*a - 0.25*k\nk = z < a")


def holds(circuit, values, eps):
    """The definition, gate by gate."""
    for gate in circuit.gates:
        output = values[gate.output]
        if isinstance(gate, Comparison):
            left, right = (values.get(side, side) for side in (gate.left, gate.right))
            wrong = (left < right - eps and output < 1 - eps) or (left > right + eps and output > eps)
        elif isinstance(gate, Sum):
            total = gate.constant + sum(weight * values[wire] for wire, weight in gate.weights.items())
            wrong = abs(output - min(max(total, 0), 1)) > eps
        else:
            wrong = abs(output - gate.value) > eps
        if wrong:
            return False
    return True


def ones(game, policy):
    return {label: policy.joint(state).ravel()[1] for state, label in enumerate(game.states)}


def test_the_first_worked_example():
    compiled = compile_circuit(FIRST)
    game, solved = compiled.game, compiled.solve()
    assert (game.num_states, compiled.eps) == (7, pytest.approx(2 * 0.01 / (24 * (1 + 3 * 1.5))))
    assert solved.values == pytest.approx({"a": 1 / 2, "z": 1 / 3})
    assert solved.equilibrium.normalized_values[game.states.index("wire z"), 1] == pytest.approx(1 / 6)
    assert mg.certify(game, mg.Policy.uniform(game)).normalized.perfect_gap == pytest.approx(0.014040, abs=1e-6)
    compiled = compile_circuit(FIRST, 0.1, players="per-state")
    policy = mg.solve(compiled.game, "nash", stationary=True, eps=1e-11).policy
    assert compiled.decode(policy)["z"] == pytest.approx(800 / 2397)


def test_the_second_worked_example():
    compiled = compile_circuit(SECOND)
    game, equilibrium = compiled.game, compiled.solve().equilibrium
    wires, played = ["a", "~a", "k", "z"], ones(game, equilibrium.policy)
    assert game.num_states == 9
    assert [played[f"wire {wire}"] for wire in wires] == pytest.approx([1 / 2, 1 / 2, 1, 1 / 8])
    assert [played[f"helper {wire}"] for wire in wires] == pytest.approx([1 / 2, 1 / 2, 1, 31 / 63])
    values = equilibrium.normalized_values[[game.states.index(f"wire {wire}") for wire in wires]]
    assert_allclose(values, [[0, 1 / 4], [0, 1 / 4], [1 / 4, 1 / 2], [0, 1 / 16]], atol=1e-9)
    chances = np.array(list((played | {"wire k": 0.99}).values()))
    nudged = mg.Policy.correlated(game, np.column_stack([1 - chances, chances]).ravel())
    assert hardness.support_regret(game, nudged) == pytest.approx(2 / 4, abs=1e-9)
    assert hardness.support_regret(game, hardness.well_supported(game, nudged)) < 0.01


@settings(max_examples=30)
@given(seeds, st.integers(2, 12), st.sampled_from([0.5, 0.9]))
def test_two_player_equilibria_solve_the_circuit_exactly_and_encode_back(seed, gates, discount):
    circuit = random_circuit(gates, seed=seed)
    compiled = compile_circuit(circuit, discount=discount)
    game = compiled.game
    assert game.spaces.is_turn_based and game.num_states <= 4 * gates + 1 and abs(game.rewards).max() <= 1
    values = compiled.decode(mg.solve(game, "nash", method="mip", eps=1e-9).policy)
    assert holds(circuit, values, 1e-6)
    assert naive.evaluate(game, compiled.encode(values, tolerance=1e-7))[1].max() < 1e-5


@settings(max_examples=15)
@given(seeds, st.integers(2, 5))
def test_equilibria_with_a_player_for_each_state_solve_the_circuit(seed, gates):
    circuit = random_circuit(gates, seed=seed)
    compiled = compile_circuit(circuit, 0.1, players="per-state")
    assert compiled.game.num_players == compiled.game.num_states == 2 * gates + 1
    assert holds(
        circuit, compiled.decode(mg.solve(compiled.game, "nash", stationary=True, eps=compiled.eps).policy), 0.1
    )


@settings(max_examples=15)
@given(seeds, st.sampled_from(["two", "per-state"]))
def test_perturbed_equilibria_within_the_stated_gap_still_decode(seed, players):
    circuit, rng = random_circuit(4, seed=seed), np.random.default_rng(seed)
    compiled = compile_circuit(circuit, 0.2, players=players)
    game = compiled.game
    exact = mg.solve(game, "nash", stationary=True, eps=compiled.eps / 100).policy.marginals()
    noise = random_policy(seed, game, rng.choice(["pure", "product"]), 1).marginals()
    perturbed = (mg.Policy.from_marginals(game, exact + 0.7**power * (noise - exact)) for power in range(100))
    policy = next(each for each in perturbed if naive.evaluate(game, each)[1].max() <= compiled.eps)
    assert holds(circuit, compiled.decode(policy), 0.2)


def test_without_the_colouring_step_the_reduction_fails():
    broken = 0
    for seed in range(12):
        circuit = random_circuit(8, seed=seed)
        colouring = hardness.colour_circuit(circuit, complements=False)
        game = hardness.two_player_game(colouring)
        played = ones(game, mg.solve(game, "nash", method="mip", eps=1e-9).policy)
        works = holds(circuit, {wire: played[f"wire {wire}"] for wire in circuit.wires}, 0.01)
        assert works or colouring.conflict()
        assert hardness.colour_circuit(circuit).conflict() is None
        broken += not works
    assert broken >= 6


def test_a_conflict_is_named():
    conflict = hardness.colour_circuit(FIRST, complements=False).conflict()
    assert str(conflict) == "wire 'a': the gate of 'z' demands the reward -1, but the gate of 'a' demands +1"
    assert "its colour is -1" in str(replace(hardness.colour_circuit(FIRST), colours=-np.ones(3)).conflict())


@given(seeds, policy_kinds)
def test_the_other_steps_of_the_theorems(seed, kind):
    game = random_game(seed, turn_based=True, discount=0.5)
    policy = random_policy(seed, game, kind, 1)
    values, gaps = naive.evaluate(game, policy)
    assert_allclose(mg.certify(game, hardness.as_nash(game, policy), "nash").gaps, gaps, atol=1e-12)
    assert hardness.initial_eps(game, gaps.max() + 1e-12) <= (game.initial @ gaps).max() + 1e-11
    assert_allclose(naive.evaluate(hardness.raise_discount(game, 0.95), policy), (values, gaps), atol=1e-12)


@given(seeds, st.sampled_from([1e-2, 1e-4, 1e-6]))
def test_an_ordinary_equilibrium_becomes_well_supported(seed, share):
    game = compile_circuit(random_circuit(3, seed=seed % 8)).game
    exact, noise = mg.solve(game, "nash", method="mip").policy, random_policy(seed, game, "product", 1)
    policy = mg.Policy.from_marginals(game, (1 - share) * exact.marginals() + share * noise.marginals())
    bound = 2 * np.sqrt(8 * naive.evaluate(game, policy)[1].max())
    assert hardness.support_regret(game, hardness.well_supported(game, policy)) <= bound


@pytest.mark.parametrize(
    ("payoffs", "row", "column"),
    [
        ([[[1, -1], [-1, 1]], [[-1, 1], [1, -1]]], [1 / 2] * 2, [1 / 2] * 2),
        (
            [[[0, -1, 2], [1, 0, -3], [-2, 3, 0]], [[0, 2, -1], [-2, 0, 1], [1, -1, 0]]],
            [1 / 4, 1 / 4, 1 / 2],
            [1 / 2, 1 / 3, 1 / 6],
        ),
    ],
)
def test_a_matrix_game_survives_the_round_trip(payoffs, row, column):
    bimatrix = hardness.compile_bimatrix(payoffs, 0.01)
    strategies = bimatrix.decode(compile_circuit(bimatrix.circuit, bimatrix.eps).solve().values)
    assert_allclose(np.concatenate(strategies), [*row, *column], atol=1e-6)


@settings(max_examples=10)
@given(seeds)
def test_random_matrix_games_decode_to_equilibria(seed):
    bimatrix = hardness.compile_bimatrix(np.random.default_rng(seed).integers(-3, 4, (2, 2, 3)), 0.01)
    strategies = bimatrix.decode(compile_circuit(bimatrix.circuit, bimatrix.eps).solve().values)
    assert naive.evaluate(bimatrix.game, mg.Policy.product(bimatrix.game, [strategies]))[1].max() <= 0.01


def test_a_nonstationary_equilibrium_solves_no_circuit():
    compiled = compile_circuit(FIRST)
    with pytest.raises(mg.InvalidPolicy, match="stationary=True"):
        compiled.decode(mg.solve(compiled.game).policy)


@given(seeds)
def test_a_gates_error_is_the_least_eps_that_satisfies_it(seed):
    circuit = random_circuit(6, seed=seed)
    values = dict(zip(circuit.wires, np.random.default_rng(seed).random(6), strict=True))
    error = max(circuit.errors(values).values())
    assert holds(circuit, values, error + 1e-12) and not holds(circuit, values, error - 1e-9)
