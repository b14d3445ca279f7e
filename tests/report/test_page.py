import os
import re
import shutil

import numpy as np
import pytest

import markovgames as mg
from sample_games import matrix_game

HOSTILE = "</td><script>document.title='x'</script>$a$"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

# The numbers in an element whose characters lie on more than one line.
BROKEN_NUMBERS = r"""root => {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), broken = [], range = new Range();
  while (walker.nextNode())
    for (const match of walker.currentNode.data.matchAll(/-?\d[\d.]*(e-\d+)?/g)) {
      range.setStart(walker.currentNode, match.index);
      range.setEnd(walker.currentNode, match.index + match[0].length);
      if (new Set([...range.getClientRects()].map((box) => box.top)).size > 1) broken.push(match[0]);
    }
  return broken;
}"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("MARKOVGAMES_REQUIRE_BROWSER") else pytest.skip)("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*OFFLINE, "--disable-gpu", "--no-first-run"])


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


@pytest.fixture(scope="module")
def soccer(tmp_path_factory):
    path = tmp_path_factory.mktemp("soccer") / "page.html"
    mg.report.save_page(mg.solve(mg.games.soccer()), path)
    return path


def shown_states(page):
    return page.locator("tbody th:visible").all_inner_texts()


def test_the_page_of_a_solution_can_be_searched_and_sorted(visit, soccer):
    page = visit(soccer)
    assert page.inner_text("h1") == "This policy is a coarse correlated equilibrium."
    assert page.evaluate("document.images.length > 4 && [...document.images].every(image => image.naturalWidth > 0)")
    page.click("text=value of B")
    assert page.locator("tbody tr").first.locator("td").nth(2).inner_text() == "1"
    page.fill("#search", "((2,3),(1,1),'a')")
    assert page.inner_text("#count") == "1 of 760 states" and "0.21848" in page.inner_text("tbody")


def test_a_search_ignores_brackets_and_quotes(visit, soccer):
    page, states = visit(soccer), ["((2, 3), (1, 1), 'A')", "((2, 3), (1, 1), 'B')"]
    for query in ("2,3,1,1", "2 3 1 1", "[2, 3], [1, 1]"):
        page.fill("#search", query)
        assert shown_states(page) == states
    for query in ("((2, 3), (1, 1), A)", "((2, 3), (1, 1), ‘A’)", "((2,3),(1,1),“a”)", '2,3,1,1,"A"'):
        page.fill("#search", query)
        assert shown_states(page) == states[:1]


def test_a_search_survives_leaving_the_page(visit, soccer, tmp_path):
    page = visit(soccer)
    page.fill("#search", "2,3,1,1")
    (tmp_path / "other.html").write_text("<!doctype html><title>other</title>")
    visit(tmp_path / "other.html").go_back()
    assert page.input_value("#search") == "2,3,1,1" and len(shown_states(page)) == 2


def test_printing_shows_every_row_that_matches(visit, soccer):
    page = visit(soccer)
    assert len(shown_states(page)) == 100
    page.emulate_media(media="print")
    assert len(shown_states(page)) == 760
    page.emulate_media(media="screen")
    page.fill("#search", "'A'")
    page.emulate_media(media="print")
    assert page.is_visible("#search") and page.inner_text("#count") == f"{len(shown_states(page))} of 760 states"


def test_sorting_outranks_the_search(cli, visit, duopoly_file, tmp_path):
    assert cli("report", duopoly_file, "--concept", "nash", "--out", tmp_path / "page.html")[0] == 0
    page = visit(tmp_path / "page.html")
    page.fill("#search", "north")
    assert shown_states(page)[0] == "north_leads"
    for order, sign in (("descending", -1), ("ascending", 1)):
        page.click("text=value of south")
        assert page.inner_text(f"[aria-sort={order}]") == "value of south"
        values = np.array(page.locator("tbody td:nth-of-type(3)").all_inner_texts(), float)
        assert len(values) == 3 and (sign * np.diff(values) >= 0).all() and np.ptp(values) > 1


def test_a_search_says_that_states_were_left_out(visit, duopoly_file, tmp_path):
    game = mg.load(duopoly_file)
    mg.report.save_page(mg.certify(game, mg.Policy.uniform(game), "nash"), tmp_path / "page.html", max_states=2)
    page = visit(tmp_path / "page.html")
    assert sorted(shown_states(page)) == ["north_leads", "south_leads"] and not page.is_visible("#left-out")
    page.fill("#search", "level")
    assert page.is_visible("#left-out")
    assert re.search(
        "2 of the game's 3 states: those with the largest gaps.*--max-states", page.inner_text("#left-out")
    )


def test_a_narrow_screen_keeps_states_in_view_and_numbers_whole(visit, tmp_path):
    labels = {"action_labels": [[0.0, 0.5, 1.5]], "states": [(123456789.25, -987654321.5)], "players": ["firm"]}
    game = mg.Game.from_rows([[3]], [1e-7, 0, 0], np.ones((3, 1)), horizon=1, **labels)
    policy = mg.Policy.product(game, [[[2.68e-6, 3.32e-6, 1 - 6e-6]]])
    mg.report.save_page(mg.certify(game, policy), tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    for width in range(320, 391, 5):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator("main").evaluate(BROKEN_NUMBERS) == []
        assert page.evaluate("document.documentElement.scrollWidth") == width
    assert "0.0 with probability 2.68e-06, 0.5" in page.inner_text("tbody")
    before = page.locator("tbody th").bounding_box()["x"]
    assert page.locator(".scroll").evaluate("box => (box.scrollLeft = 1000, box.scrollLeft)") > 100
    assert page.locator("tbody th").bounding_box()["x"] == before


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
