"""Payoff sets, their automata and the least discount."""

import json
import pickle
from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import markovgames as mg
import naive
from markovgames.equilibria import least_discount, payoff_sets
from markovgames.equilibria.payoff_sets.iteration import FAILURES
from sample_games import families, matrix_game, payoffs, random_game, rebuilt, seeds, widened

pytestmark = pytest.mark.compiled
DILEMMA = mg.games.prisoners_dilemma()
ABREU_SANNIKOV = np.array([[(16, 9), (3, 13), (0, 3)], [(21, 1), (10, 4), (-1, 0)], [(9, 0), (5, -4), (-5, -15)]])
discounts = st.sampled_from([0, 0.25, 0.5, 0.8])
tied_or_not = st.sampled_from(["uniform", "tied", "duplicate"])


def repeated(game, discount):
    return (game if isinstance(game, mg.Game) else matrix_game(game)).replace(horizon=None, discount=discount)


def reach(points, directions=60):
    angles = np.linspace(0, 2 * np.pi, directions, endpoint=False)
    return (points @ [np.cos(angles), np.sin(angles)]).max(axis=0)


def test_abreu_and_sannikovs_game():
    game = repeated(ABREU_SANNIKOV.transpose(2, 0, 1), 0.3)
    published = [(7.3377047, 10.9826253), (1.1256824, 2.8), (7.3377047, 0), (7.8630896, 0), (19.7917977, 2.8)]
    found = sorted((0.7 * payoff_sets(game).vertices(0)).tolist(), key=lambda point: np.round(point, 3).tolist())
    assert np.array(found) == pytest.approx(np.array(sorted([*published, (15.5630896, 9.1)])), abs=3e-6)
    assert 0.7 * payoff_sets(game, "ce").best([1, 1]).value.sum() == pytest.approx(24.775, abs=5e-4)


@pytest.mark.parametrize(
    ("discount", "pure", "correlated", "digits"),
    [(0.249, 2, 2, 5), (0.25, 5, 5, 5), (0.3, 5, 5.07638, 5), (0.4, 5, 5.29994, 5), (0.49, 5, 5.80, 2), (0.5, 6, 6, 5)],
)
def test_the_prisoners_dilemma(discount, pure, correlated, digits):
    game = repeated(DILEMMA, discount)
    assert (1 - discount) * payoff_sets(game).best([1, 1]).value.sum() == pytest.approx(pure, abs=1e-6)
    for eps, error in (None, 5e-4), (1e-6, 0):
        welfare = (1 - discount) * payoff_sets(game, "ce", eps=eps).best([1, 1]).value.sum()
        assert welfare == pytest.approx(correlated, abs=error + 0.6 * 10.0**-digits)


def test_empty_sets_points_and_segments():
    pennies = repeated(mg.games.matching_pennies(), 0.9)
    assert payoff_sets(pennies).vertices(0).shape == (0, 2)
    assert payoff_sets(pennies, "ce").vertices(0) == pytest.approx(np.zeros((1, 2)), abs=1e-4)
    common = payoff_sets(repeated([np.diag([1, 2])] * 2, 0.2))
    assert np.sort(common.vertices(0), axis=0) == pytest.approx(np.array([[1.25, 1.25], [2.5, 2.5]]))
    assert "a segment" in str(common)


def test_an_empty_state_empties_only_those_that_can_lead_to_it():
    rewards = np.vstack([DILEMMA.rewards, mg.games.matching_pennies().rewards, DILEMMA.rewards])
    game = mg.Game.from_rows([[2, 2]] * 3, rewards, np.eye(3)[[0] * 4 + [1] * 5 + [2] * 3], discount=0.9)
    sets = payoff_sets(game)
    assert sets.is_empty.tolist() == [False, True, True] and sets.gap < 1e-6
    assert sets.best([1, 1], 0).value == pytest.approx([30, 30])
    assert "empty" in str(sets) and not sets.contains([0, 0], 1)
    with pytest.raises(mg.InvalidInput, match="no equilibrium in pure actions from state 1"):
        sets.best([1, 1])


@given(seeds, families, discounts, st.booleans())
def test_every_vertex_certifies_and_pure_payoffs_are_correlated_ones(seed, family, discount, terminating):
    game = random_game(seed, family, players=2, discount=discount, terminating=terminating)
    pure, correlated = payoff_sets(game), payoff_sets(game, "ce")
    for sets in [correlated] if pure.is_empty.all() else [correlated, pure]:
        assert sets.is_within_eps(sets.automaton) and (sets.bounds <= sets.eps).all()
        for state in np.flatnonzero(~sets.is_empty):
            values = sets.certificate.values[sets.automaton.states == state, :2]
            errors = abs(sets.vertices(state)[:, None] - values) / sets.eps[state]
            assert errors.max(axis=2).min(axis=1).max() <= 1
    for state in range(game.num_states):
        for vertex in pure.vertices(state):
            assert (abs(correlated.nearest(vertex, state) - vertex) <= (pure.eps + correlated.eps)[state]).all()


def test_promises_along_a_straight_frontier_are_kept():
    """Many divisions of the monopoly's profit lie in one line, and some stay as vertices."""
    quantities = np.arange(13.0)
    profits = quantities[:, None] * (12 - quantities[:, None] - quantities)
    sets = payoff_sets(repeated([profits, profits.T], 0.5), "ce")
    assert sets.gap <= sets.eps.max()


@settings(max_examples=30)
@given(seeds, tied_or_not, discounts)
def test_markov_equilibria_lie_in_the_sets(seed, family, discount):
    game = random_game(seed, family, players=2, states=2, actions=2, discount=discount)
    sets = payoff_sets(game)
    for actions in product(range(2), repeat=4):
        values, gaps = naive.evaluate(game, mg.Policy.pure(game, np.reshape(actions, (2, 2))))[:2]
        if gaps.max() < 1e-12:
            assert sets.contains(values[0], 0) and sets.contains(values[1], 1)
    assert payoff_sets(game, "ce").contains(mg.solve(game, "ce").values[0], 0)


@settings(max_examples=25)
@given(seeds, tied_or_not, st.sampled_from([0.31, 0.53, 0.79]), st.integers(3, 6))
def test_repeated_games_agree_with_quantecon(seed, family, discount, size):
    from quantecon.game_theory import NormalFormGame, RepeatedGame, repeated_game
    from scipy.spatial import QhullError

    table = payoffs(np.random.default_rng(seed), (size, size), family)
    update, room = repeated_game._R, (np.empty((1000, 2)), np.empty((10_000, 2)))  # with ties it overruns its own
    try:
        with patch.object(repeated_game, "_R", lambda *given: update(*given[:-2], *room)):
            hull = RepeatedGame(NormalFormGame(table.transpose(1, 2, 0)), discount).equilibrium_payoffs()
    except (QhullError, ValueError):  # it cannot give a set without an interior
        assume(False)
    vertices = payoff_sets(repeated(table, discount)).vertices(0)
    assert reach((1 - discount) * vertices) == pytest.approx(reach(hull.points), abs=1e-5)


@settings(max_examples=10)
@given(seeds, tied_or_not)
def test_without_a_future_the_correlated_set_is_that_of_the_stage_game(seed, family):
    table = payoffs(np.random.default_rng(seed), (3, 3), family)
    own = np.indices((3, 3))
    gains = [
        ((table[player].take([action], axis=player) - table[player]) * (own[player] == told)).ravel()
        for player, told, action in product(range(2), range(3), range(3))
    ]
    vertices = payoff_sets(repeated(table, 0), "ce").vertices(0)
    for weights in product([-1, 0.3, 2], repeat=2):
        best = linprog(-(weights @ table.reshape(2, -1)), gains, np.zeros(18), np.ones((1, 9)), [1])
        assert (vertices @ weights).max() == pytest.approx(-best.fun, abs=5e-4)


@pytest.mark.parametrize("kind", ["penalty", "unreachable", "trap"])
@pytest.mark.parametrize("concept", ["pure", "ce"])
def test_huge_rewards_leave_the_other_sets_accurate(kind, concept):
    game = mg.games.random_game(states=3, discount=0.7, seed=2)
    plain = payoff_sets(game, concept)
    for seed in range(3):
        sets = payoff_sets(widened(game, seed, kind), concept)
        assert reach(sets.vertices(0)) == pytest.approx(reach(plain.vertices(0)), abs=3 * plain.eps.max())
        assert sets.best([1, 2], 0).perfect_gap <= 3 * plain.eps.max()


def test_a_penalty_on_a_joint_action():
    def chicken(penalty):
        return repeated([[[3, 1], [4, -penalty]], [[3, 4], [1, -penalty]]], 0.6)

    assert payoff_sets(chicken(1e30)).best([1, 1]).value == pytest.approx([7.5, 7.5])
    assert payoff_sets(chicken(1e4), "ce").best([1, 1]).value == pytest.approx([7.5, 7.5], abs=1e-3)
    game = mg.games.random_game(states=3, discount=0.7)
    crashing = rebuilt(game, game.rewards - 1e9 * (np.random.default_rng(0).random((27, 1)) < 0.15))
    for wide in chicken(1e30), crashing:
        with pytest.raises(mg.NotConverged, match="orders of magnitude"):
            payoff_sets(wide, "ce")


def test_a_hopeless_penalty_is_told_before_many_programs_fail():
    game = mg.games.random_game(states=10, discount=0.8)
    crashing = rebuilt(game, game.rewards - 1e8 * (np.random.default_rng(0).random((90, 1)) < 0.15))
    with pytest.raises(mg.NotConverged, match="orders of magnitude") as failure:
        payoff_sets(crashing, "ce")
    assert failure.value.solution._iteration.sets.progress[FAILURES] < 100


def test_near_ties_settle_with_slack():
    """Most of one player's rewards are below 1e-9, so that is what its accuracy is held against."""
    with pytest.raises(mg.NotConverged, match="three digits") as failure:
        payoff_sets(random_game(456, "near-tied", players=2, discount=1 / 3), "ce")
    sets = failure.value.solution
    assert sets.is_within_eps(sets.automaton)


@pytest.mark.parametrize("obstacle", ["time limit", "is free"])
def test_stopping_early_leaves_an_outer_bound(obstacle, monkeypatch):
    game = mg.games.random_game(states=50, discount=0.9)
    final = payoff_sets(game)
    if obstacle == "is free":
        monkeypatch.setattr("markovgames.runtime.memory._ALWAYS_FITS", 300_000)
        monkeypatch.setattr("markovgames.runtime.memory.free_memory", lambda: 0)
    with pytest.raises(mg.NotConverged, match=obstacle) as failure:
        payoff_sets(game, time_limit=1e-9 if obstacle == "time limit" else None)
    early = failure.value.solution
    assert not early.converged and "stopped early" in str(early)
    assert (reach(early.vertices(7)) + 2 * early.bound >= reach(final.vertices(7))).all()


@pytest.mark.parametrize("concept", ["pure", "ce"])
def test_an_automaton_is_played_saved_and_certified(concept, duopoly_file, tmp_path):
    game = mg.load(duopoly_file, discount=0.5)
    sets = payoff_sets(game, concept)
    point = sets.vertices(1).mean(axis=0)
    automaton = sets.attain(point, 1)
    assert automaton.value == pytest.approx(point, abs=sets.eps.max())
    automaton.save(tmp_path / "automaton.zip")
    loaded = mg.load_policy(tmp_path / "automaton.zip", game)
    assert mg.certify(game, loaded).value[:2] == pytest.approx(automaton.value)
    assert pickle.loads(pickle.dumps(sets)).vertices(1) == pytest.approx(sets.vertices(1))
    panel = mg.simulate(game, loaded, 16, episodes=4000)
    returns = 0.5 ** panel["step"].to_numpy() @ panel[["u_north", "u_south"]].to_numpy() / 4000
    assert returns == pytest.approx(point, abs=0.4)
    with pytest.raises(mg.InvalidPolicy, match="no node for state 'south_leads'"):
        mg.simulate(game, loaded, 2, start=0)
    with pytest.raises(mg.InvalidInput, match="the nearest pays"):
        sets.attain([100, 100], 1)


def test_the_best_equilibrium_of_the_dilemma_is_grim_trigger():
    best, rng = payoff_sets(repeated(DILEMMA, 0.9)).best([1, 1], 0), np.random.default_rng(0)
    lines = [" ".join(line.split()) for line in str(best).splitlines()[-2:]]
    assert lines == [
        "on the path 0 (cooperate, cooperate) 0 1 1 30, 30",
        "after row deviates 1 (defect, defect) 1 1 1 10, 10",
    ]
    actions, memory = best.act(0, [0, 0], best.begin(2, rng), rng)
    assert not actions.any()
    assert best.act(1, [0, 0], best.observe(memory, [[0, 0], [0, 1]]), rng)[0].tolist() == [[0, 0], [1, 1]]


def grim_trigger(game, forgiveness=0.0):
    def move(memory, state, actions, after):
        return {"defect": 1 - forgiveness, "cooperate": forgiveness} if "defect" in (memory, *actions) else "cooperate"

    return mg.Automaton.from_functions(game, "cooperate", lambda memory, state: (memory, memory), move)


def test_automata_of_ones_own():
    game = repeated(DILEMMA, 0.9)
    assert grim_trigger(game).perfect_gap == pytest.approx(0, abs=1e-12)
    assert mg.certify(repeated(DILEMMA, 0.4), grim_trigger(game)).gap == pytest.approx(5 + 0.4 / 0.6 - 3 / 0.6)
    assert grim_trigger(game.replace(objective="average"), 1.0).gap == pytest.approx(2)
    assert grim_trigger(game, 1.0).gap == pytest.approx(20)
    tit_for_tat = mg.Automaton.from_functions(
        game, ("cooperate",) * 2, lambda last, _: last, lambda *seen: seen[2][::-1]
    )
    assert (tit_for_tat.gap, tit_for_tat.perfect_gap) == pytest.approx((0, 17), abs=1e-12)


def test_private_advice_stays_private():
    game = repeated([[[6, 2], [7, 0]], [[6, 7], [2, 0]]], 0.5)
    lights = mg.Automaton.from_functions(
        game, 0, lambda *_: dict.fromkeys([(0, 0), (0, 1), (1, 0)], 1 / 3), lambda *_: 0
    )
    assert lights.value == pytest.approx([10, 10]) and lights.perfect_gap < 1e-12
    with pytest.raises(mg.InvalidPolicy, match="private advice"):
        mg.certify(game, lights, "nash")


@pytest.mark.parametrize(
    ("play", "move", "message"),
    [
        (lambda *_: "defect", lambda *_: 0, "label for each player"),
        (lambda *_: ("defect",) * 2, lambda *_: None, "returned None"),
        (lambda *_: ("defect",) * 2, lambda *_: {0: 0.5}, "sum to 0.5"),
        (lambda *_: ("defect",) * 2, lambda *_: [], "hashable"),
        (lambda *_: ("defect",) * 2, lambda count, *_: count + 1, "more than 50 nodes"),
    ],
)
def test_faulty_automata(play, move, message):
    with pytest.raises(mg.InvalidInput, match=message):
        mg.Automaton.from_functions(repeated(DILEMMA, 0.9), 0, play, move, max_nodes=50)


def test_least_discounts():
    found = least_discount(mg.games.prisoners_dilemma(temptation=4), ("cooperate", "cooperate"), accuracy=1e-5)
    assert found.below < 1 / 3 < found.discount <= found.below + 1e-5 and found.automaton.perfect_gap < 1e-6
    assert least_discount(DILEMMA, payoffs=[2.5, 2.5], accuracy=0.01).discount == 0.25
    assert least_discount(DILEMMA, ("defect", "defect")).discount == 0
    assert least_discount(DILEMMA, ("defect", "cooperate")).discount is None
    remembering = mg.games.repeated(memory=1)
    assert least_discount(remembering, ("cooperate", "cooperate"), accuracy=0.02).discount == 0.5
    with pytest.raises(mg.NotConverged, match="time limit"):
        least_discount(DILEMMA, payoffs=[2, 2], time_limit=1e-9)


@pytest.mark.parametrize("concept", ["pure", "ce"])
@pytest.mark.parametrize(("level", "accuracy"), [(1, 1e-8), (1e3, 1e-4), (1e6, 1e-4)])
def test_the_least_discount_is_accurate_when_a_deviation_gains_little(level, accuracy, concept):
    table = np.array([[level + 2, 0], [level + 3, level]])
    found = least_discount(matrix_game([table, table.T]), (0, 0), concept=concept, accuracy=accuracy)
    assert found.below < 1 / 3 <= found.discount <= found.below + accuracy


def test_average_payoffs_of_a_game_that_ends_are_sought_between_the_powers_of_two():
    game = mg.Game.from_rows([[2, 2]], DILEMMA.rewards, np.full((4, 1), 0.9), discount=0.5, terminating=True)
    found = least_discount(game, payoffs=[2.55, 2.55], accuracy=1e-3)  # too high from a discount of 0.64 on
    assert found.discount == pytest.approx(0.5 / 0.9, abs=1e-3)


def test_private_advice_needs_less_patience_than_a_public_lottery():
    game = matrix_game([[[6, 2], [7, 0]], [[6, 7], [2, 0]]])
    path = mg.Policy.correlated(game, [1 / 3, 1 / 3, 1 / 3, 0])
    assert least_discount(game, path, concept="ce").discount == 0
    assert least_discount(game, path).discount == pytest.approx(1 / 4, abs=1e-4)  # 1 = (5 − 2)·δ/(1 − δ)


@pytest.mark.parametrize(
    ("game", "options", "message"),
    [
        (random_game(0, players=3, discount=0.5), {}, "has 3 players"),
        (random_game(0, players=2, discount=[0.5, 0.6]), {}, "equal discounts"),
        (DILEMMA.replace(objective="average"), {}, "not average reward"),
        (DILEMMA, {}, "not games with a horizon"),
        (repeated(DILEMMA, 0.5), {"concept": "nash"}, "pure, ce"),
        (repeated(DILEMMA, 0.5), {"eps": 1e-18}, "below what floating point"),
        (repeated(DILEMMA, 1 - 1e-11), {}, "lower the discount"),
    ],
)
def test_refusals(game, options, message):
    with pytest.raises(mg.InvalidInput, match=message):
        payoff_sets(game, **options)


@pytest.mark.parametrize(("concept", "minmax"), [("pure", 2), ("ce", 0)])
def test_the_plot(concept, minmax):
    from matplotlib.figure import Figure

    game = repeated([[[1, -1], [-1, 1]], [[1, -1], [-1, 1]]], 0.5)
    sets = payoff_sets(game, concept)
    assert sets.minmax[0] == pytest.approx([minmax, minmax], abs=1e-6)
    assert np.sort(sets.feasible(), axis=0) == pytest.approx(np.array([[-2, -2], [2, 2]]))
    marks = {"$uniform$": mg.Policy.uniform(game), "best": sets.best(), "pair": (1, 1.5)}
    ax = mg.report.plot_payoff_set(sets, 0, marks, ax=Figure().add_subplot())
    assert np.vstack([line.get_xydata() for line in ax.lines[-3:]]) == pytest.approx(
        np.array([[0, 0], [2, 2], [1, 1.5]])
    )
    assert [text.get_text() for text in ax.get_legend().texts] == ["feasible", "minmax", "equilibria", *marks]


def test_certify_refuses_what_an_automaton_cannot_answer(cli, duopoly_file, tmp_path):
    saved = tmp_path / "best.zip"
    cli("payoffs", duopoly_file, "--start", "level", "--best", "1,1", "--out", saved)
    assert cli("certify", duopoly_file, saved, "--start", "level")[0] == 0
    assert "does not start in" in cli("certify", duopoly_file, saved, "--start", "north_leads")[2]
    for option in ("--concept", "stackelberg"), ("--concept", "best"), ("--leader", "north"), ("--step", 1):
        assert cli("certify", duopoly_file, saved, *option)[0] == 2


def test_the_command(cli, tmp_path):
    game, saved = ("prisoners_dilemma", "--discount", 0.9), tmp_path / "best.zip"
    assert len(json.loads(cli("payoffs", *game, "--json")[1])["sets"]["play"]["vertices"]) == 4
    best = json.loads(cli("payoffs", *game, "--best", "1,1", "--json", "--out", saved)[1])
    assert best["nodes"]["0"]["after_deviation"] == {"row": ["1"], "column": ["1"]}
    repeated(DILEMMA, 0.4).save(tmp_path / "impatient.zip")
    assert json.loads(cli("certify", tmp_path / "impatient.zip", saved, "--json")[1])["gap"] == pytest.approx(2 / 3)
    found = json.loads(cli("payoffs", "prisoners_dilemma", "--sustain", "cooperate,cooperate", "--json")[1])
    assert found["discount"] == 0.5
    assert "there is no action 'cheat'" in cli("payoffs", "prisoners_dilemma", "--sustain", "cheat,defect")[2]
    assert "one at a time" in cli("payoffs", *game, "--best", "1,1", "--attain", "10,10")[2]
    assert "--accuracy is for" in cli("payoffs", *game, "--accuracy", 0.1)[2]
    assert "no such file" in cli("payoffs", "prisoners_dilemma", "--sustain", "missing.zip")[2]
    status, text, _ = cli("payoffs", "random_game:states=50", "--time-limit", 1e-9)
    assert status == 1 and "stopped early" in text
