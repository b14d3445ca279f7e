"""What the commands print for people: the library's summaries, with a pointer to the options that show more."""

from markovgames.certificate.certificate import Certificate
from markovgames.model.game import Game
from markovgames.report.summaries import Summary, summarize_certificate, summarize_game, summarize_solution
from markovgames.solvers.solution import Solution


def game(game: Game) -> str:
    return str(summarize_game(game))


def solution(solution: Solution, show: int) -> str:
    return _with_pointer(summarize_solution(solution, show))


def certificate(certificate: Certificate, show: int) -> str:
    return _with_pointer(summarize_certificate(certificate, show))


def _with_pointer(summary: Summary) -> str:
    return f"{summary}{'; see --show and --json' if summary.hidden_states else ''}"
