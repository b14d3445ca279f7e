"""Games, solutions and certificates in brief, for a terminal or a notebook. This needs no extra."""

from collections.abc import Sequence
from html import escape
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from markovgames.certificate.certificate import CONCEPTS, Certificate
from markovgames.model.game import Game
from markovgames.report.play import play_lines
from markovgames.report.verdicts import verdict
from markovgames.report.words import (
    MOST_LISTED,
    MOST_PLAYERS,
    columns,
    counted,
    each_player,
    game_line,
    listed,
    name,
    size_line,
    without_rounding,
)
from markovgames.runtime.memory import format_bytes
from markovgames.solvers.solution import Solution

if TYPE_CHECKING:
    from markovgames.learning.run import Run

Facts = list[tuple[str, str]]


class Summary(NamedTuple):
    """Named facts above a table, whose first row is its header and whose cells may hold several lines."""

    facts: Facts
    table: list[list[str]]
    hidden_states: int = 0

    def __str__(self) -> str:
        lines = [line for row in self.table for line in zip_longest(*(cell.split("\n") for cell in row), fillvalue="")]
        table = f"\n\n{columns(lines)}" if len(self.table) > 1 else ""
        return columns(self.facts) + table + (f"\n{self._remark}" if self.hidden_states else "")

    def _repr_html_(self) -> str:
        facts = "".join(f"<tr>{_cells('th', [key])}{_cells('td', [text])}</tr>" for key, text in self.facts)
        rows = "".join(f"<tr>{_cells('td', row)}</tr>" for row in self.table[1:])
        table = f"<table><thead><tr>{_cells('th', self.table[0])}</tr></thead><tbody>{rows}</tbody></table>"
        # The classes keep a notebook from typesetting what lies between two dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table>{facts}</table>{table if rows else ""}'
            f"{f'<p>{self._remark}</p>' if self.hidden_states else ''}</div>"
        )

    @property
    def _remark(self) -> str:
        return f"... and {counted(self.hidden_states, 'more state')}"


def _cells(tag: str, texts: Sequence[str]) -> str:
    style = "text-align: left; vertical-align: top; white-space: pre-line"
    return "".join(f'<{tag} style="{style}">{escape(text)}</{tag}>' for text in texts)


def summarize_game(game: Game) -> Summary:
    entries = sum(layer.transitions.nnz for layer in game.layers)
    facts = [
        ("Game", game_line(game)),
        ("Kind", game_kind(game)),
        ("Size", f"{counted(game.num_rows, 'row')}, {counted(entries, 'transition')}, {format_bytes(game.nbytes)}"),
        ("States", ", ".join(listed([name(state) for state in game.states[:MOST_LISTED]], game.num_states))),
    ]
    table = [["player", "actions", "rewards", "default eps"]]
    for player, counts in enumerate(game.actions.T[:MOST_PLAYERS]):
        rewards = np.array([bound(layer.rewards[:, player]) for layer in game.layers for bound in (np.min, np.max)])
        eps = game.objective.default_eps[player]
        table.append([name(game.players[player]), _span(counts), _span(rewards), f"{eps:.3g}"])
    return Summary(facts + _players_note(game, "the first"), table)


def summarize_solution(solution: Solution, show: int = 10) -> Summary:
    """With the first `show` states."""
    certificate, policy, game = solution.certificate, solution.policy, solution.game
    play = "play" if policy.is_stationary else "play at step 0"
    table = [["state", *(f"value of {name(player)}" for player in game.players[:MOST_PLAYERS]), play]]
    for state in range(min(show, game.num_states)):
        values = _numbers(game, certificate.values[state], ".7g")[:MOST_PLAYERS]
        table.append([name(game.states[state]), *values, "\n".join(play_lines(policy, state))])
    facts = solution_facts(solution) + _players_note(game, "the first")
    if policy.valid_for is not None:
        steps = counted(policy.valid_for, "step")
        facts.append(("Note", f"an equilibrium from the first {steps} only; see valid_for (--valid-for)"))
    return Summary(facts, table, max(0, game.num_states - show))


def summarize_certificate(certificate: Certificate, show: int = 10) -> Summary:
    """With all the states, or the `show` that have the largest gaps."""
    game, hidden = certificate.game, max(0, certificate.game.num_states - show)
    players = sorted(largest(certificate.gaps.max(axis=0), MOST_PLAYERS).tolist())
    names = [name(game.players[player]) for player in players]
    table = [["state", *(f"{kind} of {player}" for kind in ("value", "gap") for player in names)]]
    for state in largest(certificate.gaps.max(axis=1), show) if hidden else range(game.num_states):
        parts = _numbers(game, certificate.values[state], ".7g"), _numbers(game, certificate.gaps[state], ".4g")
        table.append([name(game.states[state]), *(part[player] for part in parts for player in players)])
    facts = [*certificate_facts(certificate), ("Verdict", verdict(certificate).line)]
    return Summary(facts + _players_note(game, "by their gaps, the top"), table, hidden)


def _players_note(game: Game, choice: str) -> Facts:
    note = f"the table shows {choice} {MOST_PLAYERS} of {game.num_players:,} players"
    return [("Note", note)] if game.num_players > MOST_PLAYERS else []


def game_kind(game: Game) -> str:
    kinds = {
        "an MDP": game.num_players == 1,
        "turn-based": game.num_players > 1 and game.spaces.is_turn_based,
        "simultaneous moves": not game.spaces.is_turn_based,
        "constant-sum" if game.is_constant_sum else "general-sum": game.num_players > 1,
        "time-varying": game.is_time_varying,
        "play can end": game.can_terminate,
        "estimated from samples": game.estimated,
    }
    return ", ".join(kind for kind, holds in kinds.items() if holds)


def certificate_facts(certificate: Certificate) -> Facts:
    game, start = certificate.game, f"step {certificate.step}" if certificate.step else "the start"
    gaps = f"{certificate.gap:.3g} from {start}, {certificate.perfect_gap:.3g} from the worst state"
    return [
        ("Game", game_line(game)),
        ("Policy", certificate.policy.describe()),
        (f"{CONCEPTS[certificate.concept]} gap", f"{gaps} ({certificate.gap_kind})"),
        ("Value", each_player(game, without_rounding(game, certificate.value))),
    ]


def solution_facts(solution: Solution) -> Facts:
    method = f"{solution.method}, which proves a gap of at most {solution.bound:.3g}"
    return [*certificate_facts(solution.certificate), ("Method", method)]


def run_facts(run: "Run", game: Game | None = None) -> Facts:
    """`game` is what the run played, if that is known."""
    spaces = run.policy.spaces
    cut = "" if game is None or game.horizon else f", cut after {counted(run.horizon, 'step')} each"
    facts = [
        ("Game", game_line(game) if game else size_line(spaces)),
        ("Method", f"{run.method}, seed {run.seed}" + (f" ({run.variant})" if run.variant else "")),
        ("Played", f"{counted(run.episodes, 'episode')}{cut}; {counted(run.steps, 'step')} in all"),
        ("Policy", run.policy.describe()),
    ]
    if run.gap_kind != "not measured":
        gap = f"{run.gap:.3g} from the start ({run.gap_kind})"
        facts += [
            ("CCE gap" if spaces.num_players > 1 else "Shortfall", gap),
            ("Value", each_player(spaces, run.value, ".5g")),
        ]
    if run.regret is not None:
        facts.append(("Regret", f"{run.regret:,.5g} over all episodes"))
    if run.stages is not None:
        facts.append(("Ended by", "its own test" if run.ended_by == "test" else "the budget, before its test passed"))
    return facts


def visit_shares(certificate: Certificate, player: int = 0) -> np.ndarray:
    """(states,) the occupancy as shares of its total, or zeros if play ends before it starts."""
    visits = certificate.occupancy(player)
    return visits / (visits.sum() or 1)


def largest(numbers: np.ndarray, count: int) -> np.ndarray:
    """The indices of the `count` largest numbers, from the largest down. Ties go to the first."""
    return np.argsort(-numbers, kind="stable")[:count]


def _numbers(game: Game, numbers: np.ndarray, spec: str) -> list[str]:
    return [f"{number:{spec}}" for number in without_rounding(game, numbers)]


def _span(numbers: np.ndarray) -> str:
    return f"{numbers.min():g}" + (f" to {numbers.max():g}" if np.ptp(numbers) else "")
