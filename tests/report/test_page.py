import os
import shutil

import pytest

import markovgames as mg
from sample_games import matrix_game

HOSTILE = "</td><script>document.title='x'</script>$a$"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("MARKOVGAMES_REQUIRE_BROWSER") else pytest.skip)("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a file, and fails if the page logs an error or asks for anything outside itself."""
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", problems.append)
    page.on("console", problems.append)
    page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))
    yield lambda path: page.goto(path.as_uri()) and page
    page.close()
    assert problems == []


def test_the_page_of_a_solution_can_be_searched_and_sorted(cli, visit, tmp_path):
    assert cli("report", "soccer", "--out", tmp_path / "page.html")[0] == 0
    page = visit(tmp_path / "page.html")
    assert page.inner_text("h1") == "This policy is a coarse correlated equilibrium."
    assert page.evaluate("document.images.length > 4 && [...document.images].every(image => image.naturalWidth > 0)")
    page.click("text=value of B")
    assert page.locator("tbody tr").first.locator("td").nth(2).inner_text() == "1"
    page.fill("#search", "((2,3),(1,1),'a')")
    assert page.inner_text("#count") == "1 of 760 states" and "0.21848" in page.inner_text("tbody")


def test_labels_stay_text(visit, tmp_path):
    game = mg.Game.from_rows([[2]], [0, 1], [[1], [1]], horizon=1, states=[HOSTILE], action_labels=[["a", HOSTILE]])
    certificate = mg.certify(game, mg.Policy.uniform(game))
    mg.report.save_page(certificate, tmp_path / "page.html", title=HOSTILE)
    page = visit(tmp_path / "page.html")
    assert (page.title(), page.inner_text("tbody th"), page.locator("script").count()) == (HOSTILE, HOSTILE, 1)
    assert f"it plays {HOSTILE}" in page.inner_text("#verdict")
    for thing in (game, mg.solve(game), certificate):
        assert "<script>" not in thing._repr_html_() and "&lt;script&gt;" in thing._repr_html_()
        assert HOSTILE in str(thing)


@pytest.mark.parametrize(
    ("arguments", "headline"),
    [
        (["solve", "chicken", "--concept", "ce"], "This policy is a correlated equilibrium."),
        (["certify", "chicken", "policy.csv"], "This policy is not a coarse correlated equilibrium."),
        (["learn", "chicken", "--episodes", 500, "--method", "v-learning"], "No player gains more than"),
    ],
)
def test_other_commands_write_a_report(cli, visit, tmp_path, monkeypatch, arguments, headline):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "policy.csv").write_text("a_row,a_column\ndare,dare\n")
    assert cli(*arguments, "--report", "page.html")[0] == 0
    assert visit(tmp_path / "page.html").inner_text("h1").startswith(headline)


def test_the_verdict_says_who_gains_where_and_how():
    game = mg.games.combination_lock(horizon=4)
    best = mg.solve(game).policy
    actions = [[[best.marginal(state, 0, step).argmax() ^ (step == 2)] for state in range(5)] for step in range(4)]
    verdict = mg.report.verdict(mg.certify(game, mg.Policy.pure(game, actions)))
    assert not verdict.holds and tuple(verdict.start_departure) == (0, 2, 2)
    assert "player 0 gains 1 " in str(verdict) and "at step 2: it plays" in str(verdict)


def test_a_cce_that_is_no_ce_is_told_as_a_swap():
    game = matrix_game([[[0, 0, 1], [1, 0, 0], [0, 1, 0]], [[0, 1, 0], [0, 0, 1], [1, 0, 0]]])
    policy = mg.Policy.correlated(game, [0, 1 / 3, 0, 0, 0, 1 / 3, 1 / 3, 0, 0])
    assert "2 when told 0" in str(mg.report.verdict(mg.certify(game, policy, "ce")))
