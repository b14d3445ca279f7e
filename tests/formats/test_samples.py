"""Files that sgamesolver, Gambit and OpenSpiel publish, with answers known apart from this project."""

import numpy as np
import pytest

import markovgames as mg


def test_every_sample_loads_and_round_trips(samples, tmp_path):
    paths = sorted([*samples.glob("tables/*"), *samples.glob("nfg/*")])
    assert paths
    for path in paths:
        game = mg.load(path)
        for suffix in (".zip", ".csv", ".xlsx", *([".nfg"] if game.num_states == 1 else [])):
            game.save(tmp_path / f"game{suffix}")
            loaded = mg.load(tmp_path / f"game{suffix}")
            assert loaded.spaces.difference(game.spaces) is None
            assert loaded.rewards.tolist() == game.rewards.tolist()


@pytest.mark.parametrize("name", ["dynamic_rps_phi.csv", "dynamic_rps_to_state.csv"])
def test_dynamic_rock_paper_scissors(samples, name):
    solution = mg.solve(mg.load(samples / "tables" / name), "nash", stationary=True, eps=1e-9)
    assert solution.values[:, 0] == pytest.approx([0, 1 / 9, -1 / 9], abs=1e-8)
    assert solution.policy.marginal(0, 0) == pytest.approx([0.368519, 0.298148, 1 / 3], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "strategies", "values"),
    [
        ("tables/stag_hunt.csv", 2 * [[1, 0]], [10, 10]),
        ("tables/stag_hunt.csv", 2 * [[0, 1]], [5, 5]),
        ("tables/stag_hunt.csv", 2 * [[2 / 3, 1 / 3]], [7, 7]),
        ("nfg/oneill.nfg", 2 * [[0.4, 0.2, 0.2, 0.2]], [-0.2, 0.2]),
        ("nfg/sample.nfg", [[1, 0, 0], [1, 0]], [1, 1]),
        ("nfg/e04.nfg", [[0, 0, 1], [0, 1]], [3, -1]),
        ("nfg/matching_pennies_3p.nfg", 3 * [[0.5, 0.5]], [0, 0, 0]),
    ],
)
def test_known_equilibria(samples, name, strategies, values):
    game = mg.load(samples / name)
    certificate = mg.certify(game, mg.Policy.product(game, [strategies]), "nash")
    assert certificate.gap < 1e-9
    assert certificate.value == pytest.approx(values)


def test_the_irrational_equilibrium_of_three_players_fixes_the_order_of_axes(samples):
    game = mg.load(samples / "nfg" / "nau2004_sec4.nfg")
    firsts = np.array([0.619233, 0.479804, 0.378825])
    for order, is_equilibrium in ((firsts, True), (firsts[::-1], False)):
        policy = mg.Policy.product(game, [np.column_stack([order, 1 - order])])
        assert (mg.certify(game, policy, "nash").gap < 1e-5) == is_equilibrium
