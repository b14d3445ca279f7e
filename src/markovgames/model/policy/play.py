"""What a policy plays in each state, in words and for JSON."""

from typing import Any

import numpy as np

from markovgames.model.labels import label_array, label_text
from markovgames.model.policy.policy import Policy
from markovgames.model.summary import Facts, Summary, left_out, players_note
from markovgames.model.words import MOST_LISTED, MOST_PLAYERS, has_digits, listed, name, player_name

_LEAST_SHOWN = 5e-7


def play_summary(facts: Facts, policy: Policy, values: np.ndarray, show: int) -> Summary:
    """`facts` above the (states, players) `values` and the play of the first `show` states."""
    spaces, play = policy.spaces, "play" if policy.is_stationary else "play at step 0"
    players = range(min(spaces.num_players, MOST_PLAYERS))
    table = [["state", *(f"value of {player_name(spaces, player)}" for player in players), play]]
    for state, row in enumerate(values[:show, :MOST_PLAYERS]):
        numbers = (f"{value:.7g}" for value in row)
        table.append([name(spaces.states[state]), *numbers, "\n".join(play_lines(policy, state))])
    return Summary(facts + players_note(spaces), [table], left_out(spaces.num_states, show))


def play_lines(policy: Policy, state: int, step: int = 0, spec: str = ".6f") -> list[str]:
    """Each player's strategy, or the likeliest joint actions if the policy is correlated."""
    spaces = policy.spaces
    movers = np.flatnonzero(spaces.actions[state] > 1).tolist()
    if not movers:
        return ["nobody has a choice"]
    if not policy.is_correlated:
        lines = [
            f"{player_name(spaces, player)}: {strategy(policy, state, player, step, spec)}"
            for player in movers[:MOST_PLAYERS]
        ]
        return listed(lines, len(movers))
    joint = policy.joint(state, step).ravel()
    shown, played = likeliest(joint)
    texts = joint_names(policy, state, shown)
    form = "{1} with probability {0}" if has_digits(texts) else "{0} {1}"
    lines = [form.format(f"{joint[index]:{spec}}", text) for index, text in zip(shown, texts, strict=True)]
    return listed(lines, played)


def joint_names(policy: Policy, state: int, joints: np.ndarray) -> list[str]:
    spaces = policy.spaces
    menus = [spaces.menu(state, player) for player in range(spaces.num_players)]
    return [
        f"({', '.join(name(menu[action]) for menu, action in zip(menus, actions, strict=True))})"
        for actions in spaces.split_joints(np.full(len(joints), state), joints).tolist()
    ]


def strategy(policy: Policy, state: int, player: int, step: int, spec: str) -> str:
    probabilities, menu = policy.marginal(state, player, step), policy.spaces.menu(state, player)
    shown, played = likeliest(probabilities)
    if played == 1:
        return name(menu[shown[0]])
    names = [name(menu[action]) for action in shown]
    link = " with probability " if has_digits(names) else " "
    texts = [f"{text}{link}{chance:{spec}}" for text, chance in zip(names, probabilities[shown], strict=True)]
    return ", ".join(listed(texts, played))


def likeliest(probabilities: np.ndarray, most: int = MOST_LISTED) -> tuple[np.ndarray, int]:
    """The indices to show, in their own order, and how many are played in all."""
    played = np.flatnonzero(probabilities >= min(_LEAST_SHOWN, probabilities.max() / 2))
    return np.sort(played[np.argsort(-probabilities[played], kind="stable")[:most]]), len(played)


def first_step(policy: Policy) -> dict[str, list[dict[str, Any]]]:
    """Each state's joint actions at step 0, with their probabilities."""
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
