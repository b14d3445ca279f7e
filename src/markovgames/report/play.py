"""What a policy plays in a state, in words."""

import numpy as np

from markovgames.certificate.deviation import Deviation
from markovgames.model.policy.policy import Policy
from markovgames.report.words import MOST_LISTED, MOST_PLAYERS, listed, name, player_name

_LEAST_SHOWN = 5e-7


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
    return listed([f"{joint[index]:{spec}} {text}" for index, text in zip(shown, texts, strict=True)], played)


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
    return ", ".join(listed([f"{name(menu[action])} {probabilities[action]:{spec}}" for action in shown], played))


def deviating_play(deviation: Deviation, state: int, step: int) -> str | None:
    """What the deviator does, or None where it plays as the policy does."""
    policy, player = deviation.followed, deviation.player
    menu = policy.spaces.menu(state, player)
    advised = np.flatnonzero(policy.marginal(state, player, step) > 0).tolist()
    if not deviation.swaps:
        action = deviation.action(state, step)
        return None if advised == [action] else name(menu[action])
    answers = ((told, deviation.action(state, step, told)) for told in advised)
    swaps = [f"{name(menu[action])} when told {name(menu[told])}" for told, action in answers if action != told]
    return ", ".join(listed(swaps[:MOST_LISTED], len(swaps))) or None


def likeliest(probabilities: np.ndarray, most: int = MOST_LISTED) -> tuple[np.ndarray, int]:
    """The indices to show, in their own order, and how many are played in all."""
    played = np.flatnonzero(probabilities >= min(_LEAST_SHOWN, probabilities.max() / 2))
    return np.sort(played[np.argsort(-probabilities[played], kind="stable")[:most]]), len(played)
