import subprocess
import sys
from itertools import count, product

import numpy as np
import pyspiel
import pytest
from open_spiel.python.algorithms.value_iteration import value_iteration
from scipy.optimize import linprog

import markovgames as mg
from markovgames.interop import from_openspiel


def minimax(payoffs):
    rows, columns = payoffs.shape
    if payoffs.min(axis=1).max() == payoffs.max(axis=0).min():
        return payoffs.min(axis=1).max()
    bounds = [(0, None)] * rows + [(None, None)]
    below = np.c_[-payoffs.T, np.ones(columns)]
    return -linprog([0] * rows + [-1], below, np.zeros(columns), [[1] * rows + [0]], [1], bounds).fun


def tree_value(node):
    """Player 0's value in a one-player or zero-sum game, over whole histories."""
    if node.is_terminal():
        return node.returns()[0]
    if node.is_chance_node():
        return sum(odds * tree_value(node.child(move)) for move, odds in node.chance_outcomes())
    if not node.is_simultaneous_node():
        return (min if node.current_player() else max)(tree_value(node.child(move)) for move in node.legal_actions())
    menus = [node.legal_actions(player) for player in range(node.num_players())]
    values = []
    for joint in product(*menus):
        child = node.clone()
        child.apply_actions(joint)
        values.append(tree_value(child))
    return minimax(np.reshape(values, (len(menus[0]), -1)))


@pytest.mark.parametrize(
    ("name", "cyclic"),
    [
        ("tic_tac_toe", True),
        ("oshi_zumo(coins=5,size=1,min_bid=1)", False),
        ("pig(winscore=6)", True),
        ("matrix_brps", False),
        ("catch(rows=4,columns=7)", False),
    ],
)
def test_every_state_has_the_value_of_openspiels_value_iteration(name, cyclic):
    theirs = value_iteration(pyspiel.load_game(name), -1, 1e-9, cyclic)
    game = from_openspiel(name)
    assert mg.solve(game).values[:, 0] == pytest.approx([theirs[text] for text in game.states], abs=1e-5)


@pytest.mark.parametrize(
    "name",
    [
        "oshi_zumo(coins=3,size=1,horizon=4)",  # the last step pays by position
        "oshi_zumo(coins=5,size=2,min_bid=1,horizon=2)",
        "markov_soccer(horizon=3,grid=.B\nOA)",
        "pig(winscore=4,diceoutcomes=3,horizon=7)",
        "pig(winscore=2,diceoutcomes=2,horizon=9)",
        "cliff_walking(width=3,height=3,horizon=6)",
        "cliff_walking(width=4,height=3,horizon=3)",
        "dots_and_boxes(num_rows=1,num_cols=2)",  # its text leaves out whose turn it is
        "go(board_size=2,komi=0.5)",  # the rule against repetition depends on the history
        "goofspiel(num_cards=3)",
        "nim(pile_sizes=1;2;3)",
    ],
)
def test_merging_keeps_the_value_of_the_whole_tree(name):
    source = pyspiel.load_game(name)
    game, tree = from_openspiel(source), from_openspiel(source, merge=False)
    assert mg.solve(game).value[0] == pytest.approx(tree_value(source.new_initial_state()), abs=1e-6)
    merged, whole = (mg.certify(each, mg.Policy.uniform(each)) for each in (game, tree))
    assert merged.value == pytest.approx(whole.value)
    assert merged.player_gaps == pytest.approx(whole.player_gaps)


class HiddenScore(pyspiel.Game):
    """Pick 0 or 1 three times, and earn 1 for the picks (1, 0, 1). The text shows only how many are made."""

    def __init__(self):
        kinds = pyspiel.GameType
        kind = kinds(
            *("hidden_score", "Hidden score", kinds.Dynamics.SEQUENTIAL, kinds.ChanceMode.DETERMINISTIC),
            *(kinds.Information.PERFECT_INFORMATION, kinds.Utility.GENERAL_SUM, kinds.RewardModel.TERMINAL),
            *(1, 1, False, False, False, False),
        )
        super().__init__(kind, pyspiel.GameInfo(2, 0, 1, 0.0, 1.0, None, 3), {})

    def new_initial_state(self):
        return Picks(self)


class Picks(pyspiel.State):
    def __init__(self, game):
        super().__init__(game)
        self.picks = []

    def current_player(self):
        return pyspiel.PlayerId.TERMINAL if self.is_terminal() else 0

    def _legal_actions(self, player):
        return [0, 1]

    def _apply_action(self, action):
        self.picks.append(action)

    def is_terminal(self):
        return len(self.picks) == 3

    def returns(self):
        return [float(self.picks == [1, 0, 1])]

    def __str__(self):
        return f"{len(self.picks)} picks"


def test_a_score_that_the_text_hides_keeps_states_apart():
    game = from_openspiel(HiddenScore())
    assert (game.num_states, mg.solve(game).value[0]) == (7, 1)


class PaysEarly(Picks):
    def rewards(self):
        return [float(self.picks == [1])]


class Fickle(Picks):
    """It pays more each time that it is asked."""

    totals = count()

    def returns(self):
        return [float(next(self.totals))]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (PaysEarly, r"pays only at the end, but it pays \[1.0\] after the moves \[1\]"),
        (Fickle, "does not repeat itself"),
    ],
)
def test_a_game_that_is_not_what_it_declares(state, message):
    class Source(HiddenScore):
        def new_initial_state(self):
            return state(self)

    with pytest.raises(mg.InvalidGame, match=message):
        from_openspiel(Source())


def test_games_written_in_python_need_no_import():
    code = "import markovgames as mg; print(mg.interop.from_openspiel('python_iterated_prisoners_dilemma', horizon=2))"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "5 states" in printed


@pytest.mark.parametrize("merge", [True, False])
@pytest.mark.parametrize(
    ("name", "horizon", "states", "value"),
    [
        ("chess", 2, 21, 0),
        ("python_iterated_prisoners_dilemma(termination_probability=0.5)", 3, 21, (5 + 0 + 10 + 1) / 4 * 1.75),
        ("nim(pile_sizes=4;5;6,is_misere=False)", 1, 1, 0),
    ],
)
def test_a_horizon_bounds_the_search(name, horizon, states, value, merge):
    game = from_openspiel(name, horizon=horizon, merge=merge, max_states=25)
    assert (game.num_states, game.horizon) == (states, horizon)
    assert mg.certify(game, mg.Policy.uniform(game)).value[0] == pytest.approx(value)


def test_a_game_that_is_cut_has_the_gaps_of_the_whole_one():
    whole, cut = (from_openspiel("pig(winscore=8)", horizon=3, max_states=most) for most in (2000, 60))
    assert cut.num_states < 60 < whole.num_states
    ours, theirs = (mg.certify(game, mg.Policy.uniform(game)) for game in (cut, whole))
    assert ours.value[0] > 0
    assert [*ours.value, *ours.player_gaps] == pytest.approx([*theirs.value, *theirs.player_gaps])


def test_markov_soccer():
    game = from_openspiel("markov_soccer")
    # Placing the ball uses the first of 1,000 moves, and a goal on the last counts for nothing.
    assert (game.num_states, game.horizon, game.is_time_varying) == (1444, 998, False)
    solution = mg.solve(game.replace(horizon=None, discount=0.9), "nash")
    assert solution.certificate.perfect_gap <= solution.bound < 1e-5
    assert solution.value == pytest.approx([0, 0], abs=1e-5)  # the pitch is symmetric
    assert solution.values.max() == pytest.approx(1, abs=1e-5)


def test_the_limit_on_moves_is_the_horizon_while_it_matters():
    name = "cliff_walking(width=4,height=3,horizon=20)"
    assert from_openspiel(name).horizon == 20
    assert from_openspiel(name, discount=0.9).horizon == 20
    assert from_openspiel(name, discount=0.5).horizon is None
    assert from_openspiel(name, horizon=7).horizon == 7
    assert from_openspiel(name, horizon=70).horizon == 20


def test_matrix_games_keep_their_axes():
    source = pyspiel.create_matrix_game([[1, 2, 3], [4, 5, 6]], [[7, 8, 9], [10, 11, 12]])
    game = from_openspiel(source)
    assert (game.horizon, game.actions.tolist()) == (1, [[2, 3]])
    assert game.rewards.T.tolist() == [[1, 2, 3, 4, 5, 6], [7, 8, 9, 10, 11, 12]]
    assert from_openspiel("matching_pennies_3p").actions.tolist() == [[2, 2, 2]]


def test_action_labels_can_be_played_in_openspiel():
    game, node = from_openspiel("nim(pile_sizes=2;3)"), pyspiel.load_game("nim(pile_sizes=2;3)").new_initial_state()
    solution, rng = mg.solve(game), np.random.default_rng(0)
    while not node.is_terminal():
        state, mover = game.states.index(str(node)), node.current_player()
        node.apply_action(game.spaces.menu(state, mover)[solution.policy.sample(state, rng)[mover]])
    assert node.returns() == solution.value.tolist() == [1, -1]


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("kuhn_poker", mg.InvalidGame, "imperfect information"),
        ("python_hangman", mg.InvalidGame, "declares perfect information, but .* observes the same"),
        ("mfg_garnet", mg.InvalidGame, "mean-field"),
        ("stones_and_gems", mg.InvalidGame, "chance outcomes"),
        ("tick_tack_toe", mg.InvalidGame, "no game 'tick_tack_toe'"),
        ("pig(sides=3)", mg.InvalidGame, "Unknown parameter 'sides'"),
        (3, mg.InvalidGame, "expected a pyspiel.Game"),
        ("chess", mg.TooLarge, "more than 2,000 states.*max_states"),
        ("blotto(players=6)", mg.TooLarge, "rows"),
    ],
)
def test_refusals(name, error, message):
    with pytest.raises(error, match=message):
        from_openspiel(name, max_states=2000)
