"""An automaton as a person reads it: its path, and then what follows each player's deviations."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from markovgames.model.labels import label_text
from markovgames.model.summary import Facts, Summary, by_player, left_out
from markovgames.model.words import MOST_PLAYERS, each_player, game_line, listed, name, player_name

if TYPE_CHECKING:
    from markovgames.simulation.automaton import Automaton

_MOST_LINES = 4


def follow(graph: sparse.csr_array, firsts: np.ndarray) -> np.ndarray:
    """The nodes that can be reached from `firsts`, the nearest first."""
    from scipy.sparse.csgraph import breadth_first_order

    count = graph.shape[0]
    edges = np.append(graph.indices, firsts), np.append(graph.indptr, graph.nnz + len(firsts))
    rooted = sparse.csr_array((np.ones(len(edges[0])), *edges), (count + 1, count + 1))
    return breadth_first_order(rooted, count, return_predecessors=False)[1:].astype(np.int64)


def _deviators(automaton: Automaton) -> np.ndarray:
    """(cases, players) who does not play as advised."""
    cases, spaces = automaton.cases, automaton.spaces
    states, advised = automaton.states[cases.nodes], automaton.advice.joints[cases.advice]
    return spaces.split_joints(states, cases.joints) != spaces.split_joints(states, advised)


def _graph(automaton: Automaton, is_counted: np.ndarray) -> sparse.csr_array:
    """(nodes, nodes) the moves of some cases."""
    chosen = np.flatnonzero(is_counted)
    shape = len(automaton.states), len(is_counted)
    return sparse.csr_array((np.ones(len(chosen)), (automaton.cases.nodes[chosen], chosen)), shape) @ automaton.moves


def _labels(automaton: Automaton, state: int, joint: int) -> list[Any]:
    actions = automaton.spaces.split_joints(np.array([state]), np.array([joint]))[0]
    return [automaton.spaces.menu(state, player)[action] for player, action in enumerate(actions)]


def _lottery_text(automaton: Automaton, nodes: np.ndarray, chances: np.ndarray) -> str:
    """A line for each next state."""
    lines, spaces, states = [], automaton.spaces, automaton.states[nodes]
    for state in np.unique(states)[:_MOST_LINES]:
        drawn = list(zip(nodes[states == state], chances[states == state], strict=True))
        texts = [name(automaton.nodes[node]) + f" ({100 * chance:.4g}%)" * (len(drawn) > 1) for node, chance in drawn]
        lines.append(f"in {name(spaces.states[state])}: " * (spaces.num_states > 1) + " or ".join(texts))
    return "\n".join(listed(lines, len(np.unique(states)))) or "the end"


def _node_lines(automaton: Automaton, node: int, deviations: list[sparse.csr_array]) -> list[list[str]]:
    advice, moves, state, lines = automaton.advice, automaton.moves, automaton.states[node], []
    for index in range(advice.starts[node], advice.starts[node + 1]):
        play = f"({', '.join(map(name, _labels(automaton, state, advice.joints[index])))})"
        chance = f" {100 * advice.probabilities[index]:.4g}%" * int(advice.probabilities[index] < 1)
        after = moves[[automaton.cases.starts[index] + advice.joints[index]]]
        lines.append([play + chance, _lottery_text(automaton, after.indices, after.data)])
    targets = [np.sort(graph[[node]].indices) for graph in deviations]
    punishments = [
        ", ".join(listed([name(automaton.nodes[target]) for target in each[:_MOST_LINES]], len(each))) or "-"
        for each in targets
    ]
    head, values = [name(automaton.nodes[node]), name(automaton.spaces.states[state])], []
    if automaton.game is not None:
        certificate = automaton.certificate
        shown = certificate.without_rounding(certificate.values)[node, : len(deviations)]
        values = [", ".join(f"{value:.6g}" for value in shown)]
    blank = [""] * (len(punishments) + len(values))
    return [[*head, *lines[0], *punishments, *values], *(["", "", *line, *blank] for line in lines[1:])]


def _facts(automaton: Automaton) -> Facts:
    firsts = np.flatnonzero(automaton.initial)
    chances = automaton.initial[firsts] / np.bincount(automaton.states, automaton.initial)[automaton.states[firsts]]
    start = _lottery_text(automaton, firsts, chances).replace("\n", "; ")
    facts = [("Automaton", automaton.describe()), ("Start", start)]
    if automaton.game is None:
        return facts
    certificate, verdict = automaton.certificate, automaton.certificate.verdict()
    gaps = f"{automaton.gap:.3g} from the start, {automaton.perfect_gap:.3g} after the worst history"
    value = automaton.initial @ certificate.without_rounding(certificate.values)[:, : automaton.spaces.num_players]
    facts = [("Game", game_line(automaton.game)), *facts, ("Value", each_player(automaton.spaces, value))]
    node, player = verdict.worst
    if not verdict.holds:
        gaps += f", for {player_name(certificate.game.spaces, player)} at node {name(automaton.nodes[node])}"
    return [*facts, ("Gap", f"{gaps} ({certificate.gap_kind})")]


def summarize(automaton: Automaton, show: int) -> Summary:
    """A table for each phase, without the nodes that an earlier one shows."""
    deviators, spaces = _deviators(automaton), automaton.spaces
    names = [player_name(spaces, player) for player in range(min(spaces.num_players, MOST_PLAYERS))]
    obeying = _graph(automaton, deviators.sum(axis=1) == 0)
    deviations = [_graph(automaton, own & (deviators.sum(axis=1) == 1)) for own in deviators.T[: len(names)]]
    path = follow(obeying, np.flatnonzero(automaton.initial))
    phases = {"on the path": path}
    for player, graph in zip(names, deviations, strict=True):
        phases[f"after {player} deviates"] = follow(obeying, np.unique(graph[path].indices))
    phases["after other histories"] = np.arange(len(automaton.states))
    header = ["state", "play", "then", *(f"if {player} deviates" for player in names)]
    header += ["values"] * (automaton.game is not None)
    table, shown, is_met = [["phase", "node", *header]], np.empty(0, np.int64), np.zeros(len(automaton.states), bool)
    for title, nodes in phases.items():
        nodes = nodes[~is_met[nodes]] if nodes is phases["after other histories"] else nodes[~np.isin(nodes, shown)]
        is_met[nodes], shown = True, np.append(shown, nodes[:show])
        lines = [line for node in nodes[:show] for line in _node_lines(automaton, node, deviations)]
        table += [[title * (index == 0), *line] for index, line in enumerate(lines)]
    if spaces.num_states == 1:
        table = [line[:2] + line[3:] for line in table]
    return Summary(_facts(automaton), [table], left_out(len(automaton.states), len(shown), "node"))


def document(automaton: Automaton) -> dict[str, Any]:
    """Each piece of advice lists the moves that follow it if it is obeyed; `save` keeps the others too."""
    advice, spaces, labels = automaton.advice, automaton.spaces, list(map(label_text, automaton.nodes))
    obeyed = automaton.moves[automaton.cases.starts[:-1] + advice.joints]

    def piece(state: int, index: int) -> dict[str, Any]:
        run = slice(obeyed.indptr[index], obeyed.indptr[index + 1])
        return {
            "actions": list(map(label_text, _labels(automaton, state, advice.joints[index]))),
            "probability": float(advice.probabilities[index]),
            "then": dict(zip((labels[node] for node in obeyed.indices[run]), obeyed.data[run].tolist(), strict=True)),
        }

    deviators = _deviators(automaton)
    deviations = [_graph(automaton, own & (deviators.sum(axis=1) == 1)).tolil().rows for own in deviators.T]
    nodes = {
        labels[node]: {
            "state": label_text(spaces.states[state]),
            "play": [piece(state, index) for index in range(advice.starts[node], advice.starts[node + 1])],
            "after_deviation": {
                label_text(player): [labels[target] for target in targets[node]]
                for player, targets in zip(spaces.players, deviations, strict=True)
            },
        }
        for node, state in enumerate(automaton.states.tolist())
    }
    start = {labels[node]: float(automaton.initial[node]) for node in np.flatnonzero(automaton.initial)}
    if automaton.game is None:
        return {"start": start, "nodes": nodes}
    gaps = {"gap": automaton.gap, "perfect_gap": automaton.perfect_gap}
    return {"value": by_player(spaces, automaton.value), **gaps, "start": start, "nodes": nodes}
