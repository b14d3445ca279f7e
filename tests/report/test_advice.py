"""The page's advice is read from its text, played as a policy, and certified."""

import re
from html import unescape
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import markovgames as mg
from markovgames.report import figures
from sample_games import acyclic_game, policy_kinds, random_game, random_policy, seeds, timings

LINE = re.compile(r"(?P<action>.+?)(?: when told (?P<told>.+?))?(?: at steps? (?P<steps>.+))?")
GAIN = re.compile(r"(gains|loses) (\S+) from (?:the start|state (.+?)(?:\. |\.$))")


@pytest.fixture(scope="module", autouse=True)
def without_pictures():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(figures, "certificate_pictures", lambda *_: [])
        yield


def texts(tag, html):
    return [unescape(re.sub("<.*?>", "", text)) for text in re.findall(rf"<{tag}\b[^>]*>(.*?)</{tag}>", html, re.S)]


def read(page):
    """{player: (its promise, {state: its cell})}"""
    header, *rows = (texts("t[hd]", row) for row in re.findall("<tr.*?</tr>", page, re.S))
    columns = [column for column, title in enumerate(header) if title.startswith("deviation of ")]
    return {
        re.sub("^deviation of (player )?", "", header[column]): (promise, {row[0]: row[column] for row in rows})
        for column, promise in zip(columns, texts("li", page), strict=True)
    }


def covers(steps, step):
    for span in steps.split(", "):
        ends = [int(number) for number in re.findall(r"\d+", span)]
        if ends[0] <= step and (span.endswith("onward") or step <= ends[-1]):
            return True
    return False


def advised(cell, told, step):
    lines = [LINE.fullmatch(line) for line in cell.split("\n") if not line.endswith(("no choice", "as told"))]
    actions = [
        line["action"]
        for line in lines
        if line["told"] in (None, told) and (line["steps"] is None or covers(line["steps"], step))
    ]
    assert len(actions) <= 1
    return actions[0] if actions else told


def followed(game, policy, player, cells, start):
    tables = []
    for step in range(game.horizon or max(policy.num_steps, start) + 2):
        tables.append([])
        for state, label in enumerate(game.states):
            joint, menu = policy.joint(state, step), list(map(str, game.spaces.menu(state, player)))
            played = np.zeros_like(joint)
            for actions in product(*map(range, joint.shape)):
                own = advised(cells.get(str(label), "as told"), menu[actions[player]], step)
                played[(*actions[:player], menu.index(own), *actions[player + 1 :])] += joint[actions]
            tables[-1].extend(played.ravel())
    return mg.Policy.correlated(game, tables)


def check_promises(certificate, **options):
    """Returns each advised player's promise, and the (states,) gains of following its column."""
    game, results = certificate.game, {}
    for name, (promise, cells) in read(mg.report.render_page(certificate, **options)).items():
        player = list(map(str, game.players)).index(name)
        policy = followed(game, certificate.policy, player, cells, certificate.step)
        values = certificate.unit * mg.certify(game, policy, step=certificate.step).values
        gains = (values - certificate.values)[:, player]
        stated = GAIN.findall(promise)
        assert stated
        for verb, amount, state in stated:
            earned = gains[list(map(str, game.states)).index(state)] if state else game.initial @ gains
            assert earned == pytest.approx(float(amount) * (1 if verb == "gains" else -1), rel=1e-3, abs=1e-9)
        if "throughout" in promise:
            assert gains == pytest.approx(certificate.gaps[:, player], abs=1e-9)
        results[player] = promise, gains
    assert list(results) == np.flatnonzero((certificate.gaps > certificate.tolerances).any(axis=0)).tolist()
    return results


def test_both_duopolists_earn_what_the_page_says(duopoly_file):
    game = mg.load(duopoly_file)
    certificate = mg.certify(game, mg.Policy.uniform(game), "nash")
    for promise, gains in check_promises(certificate).values():
        assert "throughout" in promise and gains.mean() == pytest.approx(18.37, abs=0.005)
    for promise, gains in check_promises(certificate, max_states=2).values():
        assert "in these states" in promise and gains.mean() < 18
    check_promises(certificate.normalized, max_states=2)


@settings(max_examples=60)
@given(seeds, timings, policy_kinds, st.booleans(), st.integers(1, 4), st.integers(0, 2), st.sampled_from([2, 100]))
def test_advice_earns_its_gain(seed, timing, kind, swaps, steps, step, max_states):
    game = random_game(seed, **timing)
    policy = random_policy(seed, game, kind, min(steps, game.horizon or steps))
    concept = "ce" if swaps else "cce" if policy.is_correlated else "nash"
    check_promises(mg.certify(game, policy, concept, step=step % (game.horizon or 3)), max_states=max_states)


@pytest.mark.parametrize("max_states", [1, 100])
def test_advice_in_an_undiscounted_game_and_on_a_cut_policy(max_states):
    game = acyclic_game(3)
    assert check_promises(mg.certify(game, mg.Policy.uniform(game)), max_states=max_states)
    game = mg.games.nosde()
    policy = mg.solve(game, eps=0.01).policy
    assert policy.valid_for is not None
    late = range(policy.num_steps - 6, policy.num_steps + 1)
    advice = [check_promises(mg.certify(game, policy, step=step), max_states=max_states) for step in late]
    assert any(advice)


@pytest.mark.parametrize("concept", ["nash", "ce"])
@pytest.mark.parametrize("timing", [{"horizon": 60}, {"discount": 0.95}])
def test_advice_that_changes_too_often_stops_at_a_step(concept, timing):
    game = mg.Game.from_rows([[2, 2]], [[1, 0], [0, 0], [0, 0], [1, 0]], np.ones((4, 1)), **timing)
    policy = mg.Policy.pure(game, [[[step % 2, 1 - step % 2]] for step in range(60)])
    certificate = mg.certify(game, policy, concept)
    promise, gains = check_promises(certificate, max_states=1)[0]
    steps = int(re.search(r"before step (\d+)", promise)[1])
    assert gains[0] == pytest.approx((game.discount[0] ** np.arange(steps)).sum()) and 1 < steps < 60
    assert "throughout" in check_promises(certificate)[0][0]


@pytest.mark.parametrize("max_states", [1, 2, 7, 20])
def test_the_table_holds_the_states_that_it_says(max_states):
    game = random_game(5, states=30, players=1, actions=2, discount=0.5)
    actions = np.array([[mg.solve(game).policy.marginal(state, 0).argmax()] for state in range(30)])
    actions[:5] ^= 1
    certificate = mg.certify(game, mg.Policy.pure(game, actions))
    page, gaps = mg.report.render_page(certificate, eps=0.1, max_states=max_states), certificate.gaps[:, 0]
    failing = sorted(np.flatnonzero(gaps > 0.1), key=lambda state: -gaps[state])
    rest = sorted(np.flatnonzero(gaps <= 0.1), key=lambda state: -certificate.occupancy()[state])
    assert 2 < len(failing) < 20
    assert set(map(int, read(page)["0"][1])) == set((failing + rest)[:max_states])
    assert ("then the most visited" in page) == (max_states > len(failing))
    assert f"the {len(failing)} with a gap above eps" in page


def test_each_state_is_judged_by_its_own_tolerance():
    game = mg.Game.from_rows(
        [[2], [2]], [0, 5, 0, 0.1], np.eye(2).repeat(2, axis=0), horizon=1, states=["big", "small"]
    )
    certificate, eps = mg.certify(game, mg.Policy.pure(game, [[0], [0]])), [[10], [0.01]]
    verdict = mg.report.verdict(certificate, eps)
    assert (verdict.holds, verdict.holds_from_start, verdict.worst) == (False, False, (1, 0))
    assert "gains 0.1 by deviating from state small" in str(verdict) and "eps = 0.01 there" in str(verdict)
    page = mg.report.render_page(certificate, eps=eps, max_states=1)
    assert list(read(page)["0"][1]) == ["small"] and "0.01 to 10 by state" in page
    assert mg.report.verdict(certificate, [[10], [0.2]]).line == "optimal from every state, to within 10"


@pytest.mark.parametrize(
    ("initial", "start"),
    [
        (None, "any of the 3 states, with equal probability"),
        ([0, 1, 0], "state level"),
        ([0, 0.25, 0.75], "state north_leads with probability 0.75, state level with probability 0.25"),
    ],
)
def test_the_page_says_what_the_start_is(duopoly_file, initial, start):
    page = mg.report.render_page(mg.solve(mg.load(duopoly_file).replace(initial=initial), eps=[0.001, 0.002]))
    facts = dict(zip(texts("dt", page), texts("dd", page), strict=True))
    assert facts["Start"] == start and facts["eps"].endswith("0.001 for north, 0.002 for south")


def test_numbers_that_are_labels_are_told_from_probabilities():
    game = mg.Game.from_rows([[2, 2]], np.eye(4, 2), np.ones((4, 1)), horizon=1, action_labels=[[0.5, 1.5]] * 2)
    independent = mg.certify(game, mg.Policy.product(game, [[[0.099, 0.901], [1, 0]]]))
    assert "player 0: 0.5 with probability 0.099, 1.5 with probability 0.901" in mg.report.render_page(independent)
    assert "player 0: 0.099, player 1: 0" in str(independent)
    correlated = mg.certify(game, mg.Policy.correlated(game, [0.25, 0, 0, 0.75]))
    assert "(1.5, 1.5) with probability 0.75" in mg.report.render_page(correlated)
