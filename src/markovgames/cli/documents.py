"""What `--json` prints. Labels appear as their text."""

import json
from typing import Any

import numpy as np

from markovgames.certificate.certificate import Certificate
from markovgames.model.game import Game
from markovgames.model.labels import label_array, label_text
from markovgames.model.policy.policy import Policy
from markovgames.model.spaces import Spaces
from markovgames.solvers.solution import Solution


def dumps(document: dict[str, Any]) -> str:
    return json.dumps(document, allow_nan=False)


def by_player(spaces: Spaces, numbers: Any) -> dict[str, Any]:
    return dict(zip(map(label_text, spaces.players), np.asarray(numbers).tolist(), strict=True))


def by_state(spaces: Spaces, table: np.ndarray) -> dict[str, dict[str, float]]:
    players = [label_text(player) for player in spaces.players]
    return {
        label_text(state): dict(zip(players, row, strict=True))
        for state, row in zip(spaces.states, table.tolist(), strict=True)
    }


def game(game: Game) -> dict[str, Any]:
    spaces = game.spaces
    return {
        "states": game.num_states,
        "players": [label_text(player) for player in game.players],
        "rows": game.num_rows,
        "transitions": sum(layer.transitions.nnz for layer in game.layers),
        "most_actions": by_player(spaces, spaces.most_actions),
        "discount": by_player(spaces, game.discount),
        "horizon": game.horizon,
        "time_varying": game.is_time_varying,
        "can_terminate": game.can_terminate,
        "estimated": game.estimated,
        "turn_based": spaces.is_turn_based,
        "constant_sum": game.is_constant_sum,
        "default_eps": by_player(spaces, game.objective.default_eps),
        "bytes": game.nbytes,
    }


def certificate(certificate: Certificate) -> dict[str, Any]:
    spaces, policy = certificate.game.spaces, certificate.policy
    return {
        "concept": certificate.concept,
        "stationary": policy.is_stationary,
        "correlated": policy.is_correlated,
        "policy_steps": policy.num_steps,
        "valid_for": policy.valid_for,
        "discount": by_player(spaces, certificate.game.discount),
        "horizon": certificate.game.horizon,
        "step": certificate.step,
        "gap_kind": certificate.gap_kind,
        "gap": certificate.gap,
        "perfect_gap": certificate.perfect_gap,
        "value": by_player(spaces, certificate.value),
        "values": by_state(spaces, certificate.values),
        "gaps": by_state(spaces, certificate.gaps),
    }


def solution(solution: Solution) -> dict[str, Any]:
    return {
        "method": solution.method,
        "eps": by_player(solution.game.spaces, solution.eps),
        "bound": solution.bound,
        **certificate(solution.certificate),
        "policy": first_step(solution.policy),
    }


def first_step(policy: Policy) -> dict[str, list[dict[str, Any]]]:
    spaces = policy.spaces
    starts, joints, probabilities = policy.entries(0)
    states = np.repeat(np.arange(spaces.num_states), np.diff(starts))
    actions = spaces.split_joints(states, joints)
    coded = (spaces.action_labels.coded(states, player, own) for player, own in enumerate(actions.T))
    columns = [label_array(map(label_text, labels))[codes].tolist() for labels, codes in coded]
    played = [
        {"actions": labels, "probability": probability}
        for probability, *labels in zip(probabilities.tolist(), *columns, strict=True)
    ]
    edges = starts.tolist()
    return {label_text(label): played[edges[state] : edges[state + 1]] for state, label in enumerate(spaces.states)}
