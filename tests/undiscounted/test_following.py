"""The rest of the library follows an undiscounted objective, or refuses it by name."""

import json

import numpy as np
import pytest

import markovgames as mg

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def maze():
    moves = [[0, 1, 0], [0.5, 0, 0], [0, 0, 1], [1, 0, 0], [0, 0, 1]]
    return mg.Game.from_rows(
        [[3], [1], [1]], [-1] * 5, moves, terminating=True, states=["hall", "room", "pit"], initial=[1, 0, 0]
    )


def test_targets_are_labels_a_mask_or_a_function(maze):
    for targets in (["room"], "room", np.array([False, True, False]), lambda state: state == "room"):
        assert mg.solve(maze.reaching(targets)).values[:, 0].tolist() == [1, 1, 0]
    assert mg.solve(maze.avoiding(["pit"])).values[:, 0].tolist() == [0, 0, -1]
    with pytest.raises(mg.InvalidInput, match="the target 'attic' is not a state"):
        maze.reaching(["attic"])
    with pytest.raises(mg.InvalidInput, match="shape"):
        maze.reaching([True, False])


def test_a_horizon_counts_the_moves_to_a_target():
    assert [mg.solve(mg.games.forest(states=4, horizon=n).reaching([3])).value[0] for n in (2, 3)] == pytest.approx(
        [0, 0.729]
    )
    assert mg.solve(mg.games.big_match().reaching(["won"], player=1)).value.tolist() == [0, 0]


def test_targets_in_a_game_whose_actions_change_with_the_step():
    def step(rewards):
        return mg.Game.from_rows([[2], [1]], rewards, [[1, 0], [0.5, 0.5], [0, 1]], horizon=1, initial=[1, 0])

    game = mg.Game.from_steps([step([0, -np.inf, 0]), step([0, 0, 0]), step([0, 0, 0])])
    assert mg.solve(game.reaching([1])).value[0] == pytest.approx(0.75)


def test_replace_switches_between_objectives():
    average = mg.games.forest(horizon=4).replace(objective="average")
    assert (average.horizon, average.discount[0], average.replace(initial=None).objective_name) == (None, 1, "average")
    assert average.replace(discount=0.5).objective_name == "total" and "average reward" in str(average)
    with pytest.raises(mg.InvalidInput, match="did you mean 'average'"):
        average.replace(objective="averge")


def test_files_keep_the_objective_or_refuse_it(tmp_path):
    game = mg.games.forest().replace(objective="average")
    for name in ("game.zip", "game.umb"):
        game.save(tmp_path / name)
        assert repr(mg.load(tmp_path / name)) == repr(game)
    with pytest.raises(mg.InvalidInput, match="cannot hold the objective 'average'"):
        game.save(tmp_path / "game.csv")
    game.save(tmp_path / "game.csv", drop=["objective"])
    assert repr(mg.load(tmp_path / "game.csv", objective="average")) == repr(game)


def test_analysis_counts_visits_until_the_end(maze):
    policy = mg.solve(maze).policy
    assert mg.analysis.discounted_sum(maze, policy, np.ones(3)) == pytest.approx(2)
    with pytest.raises(mg.InvalidInput, match="returns to state 'pit' without end"):
        mg.analysis.discounted_sum(maze, mg.Policy.uniform(maze), np.ones(3))
    with pytest.raises(mg.InvalidInput, match="use long_run_mean"):
        mg.analysis.discounted_mean(maze.replace(objective="average"), policy, np.ones(3))


@pytest.mark.parametrize("objective", ["total", "average"])
def test_reports_show_infinite_values_and_gains(maze, objective):
    pytest.importorskip("jinja2")
    game = maze.replace(objective=objective)
    page = mg.report.render_page(mg.certify(game, mg.Policy.uniform(game)), max_states=2)
    assert ("gains inf" if objective == "total" else "average reward") in page and " nan" not in page


def test_what_needs_a_discount_says_so():
    game = mg.games.random_game().replace(objective="average")
    for call in (
        mg.equilibria.search,
        lambda game: mg.equilibria.logit(game, 1.0),
        lambda game: mg.solve(game, "stackelberg"),
        lambda game: mg.solve(game, method="backward-induction"),
        lambda game: mg.learn(game, episodes=10, horizon=3),
    ):
        with pytest.raises(mg.InvalidInput, match=r"needs a discount below 1 or a horizon.*average reward"):
            call(game)


def test_learning_cuts_episodes_and_is_judged_on_the_whole_game():
    game = mg.games.gambler(goal=4)
    with pytest.raises(mg.InvalidInput, match="give a horizon"):
        mg.learn(game, "ucbvi", episodes=10)
    run = mg.learn(game, "ucbvi", episodes=200, horizon=4)
    assert run.gap == pytest.approx(0.4 - mg.certify(game, run.policy).value[0])


def test_a_sweep_tells_objectives_apart(tmp_path):
    frame = mg.sweep("gambler:goal=4", grid={"objective": ["total", "average"]}, workers=1)
    assert frame["value_gambler"].tolist() == pytest.approx([0.4, 0])
    for objective, value in (("total", 0.4), ("average", 0)):
        game = mg.games.gambler(goal=4).replace(objective=objective)
        assert mg.sweep(game, out=tmp_path, workers=1)["value_gambler"].iloc[-1] == pytest.approx(value)


def test_the_command_line(cli, maze, tmp_path):
    maze.save(file := tmp_path / "maze.csv")
    assert json.loads(cli("solve", file, "--json")[1])["values"]["pit"] == {"0": "-Infinity"}
    assert json.loads(cli("solve", file, "--objective", "average", "--json")[1])["bias"]["hall"] == {"0": -2}
    assert json.loads(cli("solve", file, "--reach", "pit", "--start", "room", "--json")[1])["value"] == {"0": 1}
    assert (
        "there is no" not in (error := cli("solve", file, "--avoid", "attic")[2]) and "'attic' is not a state" in error
    )
    status, _, error = cli("solve", "big_match", "--objective", "average")
    assert status == 1 and "value lies in" in error
