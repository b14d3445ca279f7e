"""The page's table of states."""

from typing import NamedTuple

import numpy as np

from markovgames.certificate.verdict import Verdict
from markovgames.model.policy.play import play_lines
from markovgames.model.summary import largest
from markovgames.model.words import MOST_LISTED, counted, name, player_name
from markovgames.report.advice import Advice, advise

# The room for a deviation's changes of action from one step to the next, for each state that the table may hold.
_CHANGES_PER_STATE = 20


class StateRow(NamedTuple):
    label: str
    share: float  # of play from the start
    values: list[float]
    gaps: list[tuple[float, bool]]  # each with whether it is above eps
    play: list[str]


class StateTable(NamedTuple):
    players: list[str]
    rows: list[StateRow]
    advice: list[Advice]  # for each player shown who gains by deviating
    remarks: list[str]
    selection: str  # which states the rows are, unless they are all


def state_table(verdict: Verdict, shares: np.ndarray, most_states: int) -> StateTable:
    """The states in which the policy fails come first, by their largest gap. The most visited fill the room left."""
    certificate, failing = verdict.certificate, verdict.failing_gaps
    game, policy, step = certificate.game, certificate.policy, certificate.step
    worst, players = failing.max(axis=1), leading_players(verdict, MOST_LISTED)
    states = np.sort(np.lexsort((-shares, -worst))[:most_states])
    states = states[largest(worst[states], most_states)]
    values, gaps, over = (
        table[np.ix_(states, players)].tolist()
        for table in (*map(certificate.without_rounding, (certificate.values, certificate.gaps)), failing > 0)
    )
    rows = [
        StateRow(
            name(game.states[state]),
            shares[state],
            values[row],
            list(zip(gaps[row], over[row], strict=True)),
            play_lines(policy, state, step, ".4g"),
        )
        for row, state in enumerate(states.tolist())
    ]
    room = _CHANGES_PER_STATE * most_states
    advised = players if certificate.leader is None else []  # a Stackelberg gap is not that of one deviation
    advice = [advise(certificate, player, states, room) for player in advised if failing[:, player].any()]
    remarks = []
    if game.horizon != 1 and (game.horizon or not policy.is_stationary):
        remarks.append(f"Values, gaps and play are those of step {step:,}.")
    if len(players) < game.num_players:
        choice = "the first" if verdict.holds else "those who gain most by deviating, then the first"
        remarks.append(f"The table shows {len(players)} of {counted(game.num_players, 'player')}: {choice}.")
    selection = _selection(len(states), game.num_states, int(np.count_nonzero(worst)))
    return StateTable([player_name(game.spaces, player) for player in players], rows, advice, remarks, selection)


def leading_players(verdict: Verdict, count: int) -> list[int]:
    """The players who gain most from the start and from any state, in their own order. Gaps within eps count as 0."""
    gaps = verdict.failing_gaps.max(axis=0)
    if (departure := verdict.start_departure) is not None:
        gaps[departure.player] = np.inf
    return sorted(largest(gaps, count).tolist())


def _selection(held: int, total: int, failing: int) -> str:
    if held == total:
        return ""
    if failing >= held:
        choice = f"those with the largest gaps, of the {failing:,} with a gap above eps"
    else:
        choice = f"the {failing:,} with a gap above eps, then the most visited" if failing else "the most visited"
    return f"The table holds {held:,} of the game's {total:,} states: {choice}."
