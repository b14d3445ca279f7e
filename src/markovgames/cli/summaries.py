"""What the commands print for people: the library's summaries, with a pointer to the options that show more."""

from markovgames.certificate.certificate import Certificate
from markovgames.model.game import Game
from markovgames.report.play import play_lines as play_lines
from markovgames.report.summaries import Summary, summarize_certificate, summarize_game, summarize_solution
from markovgames.report.words import columns as columns
from markovgames.report.words import counted as counted
from markovgames.report.words import each_player as each_player
from markovgames.report.words import game_line as game_line
from markovgames.report.words import name as name
from markovgames.solvers.solution import Solution


def game(game: Game) -> str:
    return str(summarize_game(game))


def solution(solution: Solution, show: int) -> str:
    return _with_pointer(summarize_solution(solution, show))


def certificate(certificate: Certificate, show: int) -> str:
    return _with_pointer(summarize_certificate(certificate, show))


def _with_pointer(summary: Summary) -> str:
    return f"{summary}{'; see --show and --json' if summary.hidden_states else ''}"
