"""What the commands print for people."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from rich.cells import cell_len, set_cell_size

from markovgames.certificate.certificate import CONCEPTS, Certificate
from markovgames.cli.terminal import printable
from markovgames.model.game import Game
from markovgames.model.labels import label_text
from markovgames.model.policy import Policy
from markovgames.runtime.memory import format_bytes
from markovgames.solvers.solution import Solution

_MOST_LISTED = 6


def name(label: Hashable) -> str:
    return printable(label_text(label)) or "-"


def columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(set_cell_size, row, widths)).rstrip() for row in rows)


def each_player(game: Game, numbers: Iterable[float], spec: str = ".7g") -> str:
    return ", ".join(
        f"{name(player)} {number + 0:{spec}}" for player, number in zip(game.players, numbers, strict=True)
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def game_line(game: Game) -> str:
    discount = f"{game.discount[0]:g}" if np.ptp(game.discount) == 0 else f"({each_player(game, game.discount)})"
    horizon = f"horizon {game.horizon:,}" if game.horizon else "no horizon"
    return f"{counted(game.num_states, 'state')}, {counted(game.num_players, 'player')}, discount {discount}, {horizon}"


def game(game: Game) -> str:
    kinds = {
        "an MDP": game.num_players == 1,
        "turn-based": game.num_players > 1 and game.spaces.is_turn_based,
        "simultaneous moves": not game.spaces.is_turn_based,
        "constant-sum" if game.is_constant_sum else "general-sum": game.num_players > 1,
        "time-varying": game.is_time_varying,
        "play can end": game.can_terminate,
        "estimated from samples": game.estimated,
    }
    more = f", and {game.num_states - _MOST_LISTED:,} more" if game.num_states > _MOST_LISTED else ""
    entries = sum(layer.transitions.nnz for layer in game.layers)
    facts = [
        ("Game", game_line(game)),
        ("Kind", ", ".join(kind for kind, holds in kinds.items() if holds)),
        (
            "Size",
            f"{counted(game.num_rows, 'row')}, {counted(entries, 'transition')}, {format_bytes(game.nbytes)}",
        ),
        ("States", ", ".join(map(name, game.states[:_MOST_LISTED])) + more),
    ]
    players = [("player", "actions", "rewards", "default eps")]
    for player, counts in enumerate(game.actions.T):
        rewards = [bound(layer.rewards[:, player]) for layer in game.layers for bound in (np.min, np.max)]
        players.append(
            (
                name(game.players[player]),
                _span(counts),
                _span(np.array(rewards)),
                f"{game.scales.default_eps[player]:.3g}",
            )
        )
    return f"{columns(facts)}\n\n{columns(players)}"


def solution(solution: Solution, show: int) -> str:
    certificate, policy, game = solution.certificate, solution.policy, solution.game
    facts = [
        *_facts(certificate),
        ("Method", f"{solution.method}, which proves a gap of at most {solution.bound:.3g}"),
    ]
    if policy.valid_for is not None:
        facts.append(
            (
                "Note",
                f"an equilibrium from the first {counted(policy.valid_for, 'step')} only; see --valid-for",
            )
        )
    play = "play" if policy.is_stationary else "play at step 0"
    rows = [["state", *(f"value of {name(player)}" for player in game.players), play]]
    for state in range(min(show, game.num_states)):
        lead = [name(game.states[state]), *_values(certificate, state)]
        rows += [
            [*(lead if index == 0 else [""] * len(lead)), line] for index, line in enumerate(play_lines(policy, state))
        ]
    return _page(facts, rows, game.num_states - show)


def certificate(certificate: Certificate, show: int) -> str:
    game = certificate.game
    rows = [["state", *(f"{kind} of {name(player)}" for kind in ("value", "gap") for player in game.players)]]
    for state in (
        np.argsort(-certificate.gaps.max(axis=1), kind="stable")[:show]
        if game.num_states > show
        else range(game.num_states)
    ):
        rows.append(
            [
                name(game.states[state]),
                *_values(certificate, state),
                *(f"{gap:.4g}" for gap in certificate.gaps[state]),
            ]
        )
    return _page([*_facts(certificate), ("Verdict", _verdict(certificate))], rows, game.num_states - show)


def play_lines(policy: Policy, state: int) -> list[str]:
    """The first step's play: each player's strategy, or the likeliest joint actions if the policy is correlated."""
    spaces = policy.spaces
    menus = [spaces.menu(state, player) for player in range(spaces.num_players)]
    if not policy.is_correlated:
        movers = [player for player, menu in enumerate(menus) if len(menu) > 1]
        lines = [
            f"{name(spaces.players[player])}: {_strategy(policy.marginal(state, player), menus[player])}"
            for player in movers
        ]
        return lines or ["nobody has a choice"]
    joint = policy.joint(state)
    likeliest, rest = _likeliest(joint.ravel())
    lines = []
    for index in likeliest:
        played = np.unravel_index(index, joint.shape)
        actions = (name(menu[int(action)]) for menu, action in zip(menus, played, strict=True))
        lines.append(f"{joint.flat[index]:.6f} ({', '.join(actions)})")
    return lines + rest


def _likeliest(probabilities: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The indices to list, in their own order, and a remark on any others."""
    played = np.flatnonzero(probabilities >= 5e-7)
    listed = np.sort(played[np.argsort(-probabilities[played], kind="stable")[:_MOST_LISTED]])
    return listed, [f"and {len(played) - len(listed):,} more"] if len(played) > len(listed) else []


def _strategy(probabilities: np.ndarray, menu: Sequence[Hashable]) -> str:
    likeliest, rest = _likeliest(probabilities)
    if len(likeliest) == 1:
        return name(menu[likeliest[0]])
    return ", ".join([f"{name(menu[action])} {probabilities[action]:.6f}" for action in likeliest] + rest)


def _values(certificate: Certificate, state: int) -> list[str]:
    """Values within rounding of 0 show as 0."""
    values = certificate.values[state]
    return [f"{value:.7g}" for value in np.where(abs(values) <= certificate.game.scales.rounding, 0.0, values)]


def _span(numbers: np.ndarray) -> str:
    return f"{numbers.min():g}" + (f" to {numbers.max():g}" if np.ptp(numbers) else "")


def _facts(certificate: Certificate) -> list[tuple[str, str]]:
    game, start = certificate.game, f"step {certificate.step}" if certificate.step else "the start"
    value = np.where(abs(certificate.value) <= game.scales.rounding, 0.0, certificate.value)
    gaps = f"{certificate.gap:.3g} from {start}, {certificate.perfect_gap:.3g} from the worst state"
    return [
        ("Game", game_line(game)),
        ("Policy", certificate.policy.describe()),
        (f"{CONCEPTS[certificate.concept]} gap", f"{gaps} ({certificate.gap_kind})"),
        ("Value", each_player(game, value)),
    ]


def _verdict(certificate: Certificate) -> str:
    game, kind = (
        certificate.game,
        {"nash": "Nash equilibrium"}.get(certificate.concept) or CONCEPTS[certificate.concept],
    )
    excess = certificate.gaps / game.scales.default_eps
    if excess.max() <= 1:
        return f"a {kind} from every state, to within the default eps"
    state, player = map(int, np.unravel_index(np.where(excess > 1, certificate.gaps, 0).argmax(), excess.shape))
    holds = (
        f"a {kind} from the start only"
        if (certificate.player_gaps <= game.scales.default_eps).all()
        else f"not a {kind}"
    )
    return (
        f"{holds}: {name(game.players[player])} gains {certificate.gaps[state, player]:.4g} by deviating from state "
        f"{name(game.states[state])}"
    )


def _page(facts: list[tuple[str, str]], rows: list[list[str]], hidden: int) -> str:
    table = f"\n\n{columns(rows)}" if len(rows) > 1 else ""
    return (
        columns(facts)
        + table
        + (f"\n... and {counted(hidden, 'more state')}; see --show and --json" if hidden > 0 else "")
    )
