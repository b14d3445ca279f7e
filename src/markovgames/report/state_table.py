"""The page's table of states."""

from typing import NamedTuple

import numpy as np

from markovgames.certificate.verdict import Verdict, deviating_play
from markovgames.model.policy.play import play_lines
from markovgames.model.summary import largest
from markovgames.model.words import MOST_LISTED, counted, name, player_name


class StateRow(NamedTuple):
    label: str
    share: float  # of play from the start
    values: list[float]
    gaps: list[tuple[float, bool]]  # each with whether it is above eps
    play: list[str]
    deviation: str


class StateTable(NamedTuple):
    players: list[str]
    rows: list[StateRow]
    remarks: list[str]


def state_table(verdict: Verdict, shares: np.ndarray, most_states: int) -> StateTable:
    """Where the policy fails, the states with the largest gaps come first."""
    certificate = verdict.certificate
    game, policy, step = certificate.game, certificate.policy, certificate.step
    over = verdict.failing_gaps
    states, players = _choose_states(over.max(axis=1), shares, most_states), leading_players(verdict, MOST_LISTED)
    values, gaps = (
        certificate.without_rounding(table)[states][:, players] for table in (certificate.values, certificate.gaps)
    )
    deviations = {player: certificate.deviation(player) for player in np.flatnonzero(over.any(axis=0)).tolist()}

    def best_deviation(state: int) -> str:
        if not over[state].any():
            return ""
        player = int(over[state].argmax())
        return (
            f"{player_name(game.spaces, player)}: {deviating_play(deviations[player], state, step) or 'deviates later'}"
        )

    rows = [
        StateRow(
            name(game.states[state]),
            shares[state],
            own_values,
            list(zip(own_gaps, over[state, players] > 0, strict=True)),
            play_lines(policy, state, step, ".4g"),
            best_deviation(state),
        )
        for state, own_values, own_gaps in zip(states.tolist(), values.tolist(), gaps.tolist(), strict=True)
    ]
    remarks = []
    if game.horizon != 1 and (game.horizon or not policy.is_stationary):
        remarks.append(f"Values, gaps and play are those of step {step:,}.")
    if len(states) < game.num_states:
        choice = "the most visited" if verdict.holds else "those with the largest gaps, then the most visited"
        remarks.append(f"The table holds {len(states):,} of the game's {game.num_states:,} states: {choice}.")
    if len(players) < game.num_players:
        remarks.append(f"It shows the {len(players)} of {counted(game.num_players, 'player')} with the largest gaps.")
    return StateTable([name(game.players[player]) for player in players], rows, remarks)


def leading_players(verdict: Verdict, count: int) -> list[int]:
    """The players with the largest gaps, in their own order. Gaps within eps count as equal."""
    return sorted(largest(verdict.failing_gaps.max(axis=0), count).tolist())


def _choose_states(gains: np.ndarray, shares: np.ndarray, most: int) -> np.ndarray:
    if len(gains) <= most:
        return largest(gains, most)
    failing = largest(gains, min(int(np.count_nonzero(gains)), (most + 1) // 2))
    ranks = shares.copy()
    ranks[failing] = np.inf
    states = np.sort(largest(ranks, most))
    return states[largest(gains[states], most)]
