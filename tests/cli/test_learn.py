import json

import pytest

import markovgames as mg


def test_json_agrees_with_the_saved_policy(cli, duopoly_file, tmp_path):
    status, text, _ = cli(
        "learn", duopoly_file, "--episodes", 2000, "--curve", 2, "--json", "--out", tmp_path / "p.zip"
    )
    document, game = json.loads(text), mg.load(duopoly_file)
    certificate = mg.certify(game, mg.load_policy(tmp_path / "p.zip", game))
    assert (status, document["gap_kind"], document["horizon"], len(document["curve"])) == (0, "exact", 44, 2)
    assert [document["gap"], *document["value"].values()] == pytest.approx([certificate.gap, *certificate.value])


def test_spocmar_shows_its_stages_and_takes_options(cli, duopoly_file, tmp_path):
    arguments = (
        "learn",
        duopoly_file,
        "--horizon",
        2,
        "--method",
        "spocmar",
        "--option",
        "add=one",
        "--option",
        "rounds=50",
    )
    status, text, errors = cli(*arguments, "--components", 2, "--out", tmp_path / "p.zip")
    assert status == 0 and "one pair in a stage" in text and "its own test" in text and "cover policies" in text
    assert "its exact gap is" in errors and len(mg.load_policy(tmp_path / "p.zip").play.components(0, 0)[0]) <= 2
    assert len(json.loads(cli(*arguments, "--json")[1])["cover"]) == 6


def test_a_bound_is_called_a_bound(cli, duopoly_file):
    assert "(upper bound)" in cli("learn", duopoly_file, "--method", "v-learning", "--episodes", 100)[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--episodes", 3], "needs at least 88 episodes"),
        (["--option", "rate"], "NAME=VALUE"),
        (["--option", "seed=1"], "an option of probing must be one of"),
        (["--option", "rate=fast"], "rate must be a finite number"),
        (["--components", 4], "compresses what --out saves"),
    ],
)
def test_mistakes_get_one_clear_line(cli, duopoly_file, arguments, message):
    status, text, errors = cli("learn", duopoly_file, *arguments)
    assert (status, text) == (2, "") and message in errors
