"""Combination locks, on which undirected exploration needs exponentially many episodes."""

import numpy as np
from scipy import sparse

from markovgames.errors import InvalidInput, require_choice
from markovgames.model.game import Game
from markovgames.model.layer import require_table
from markovgames.model.validation import as_whole_number
from markovgames.runtime.memory import require_memory


def combination_lock(
    *, horizon: int = 10, players: int = 1, shape: str = "chain", passwords: int = 1, seed: int = 0
) -> Game:
    """A lock that pays everyone 1 at the last step if all have entered the same secret string of bits.

    The "tree" has a state for each string entered so far: 2^horizon with the dead state, to which disagreement leads.
    The "chain" has states only for the beginnings of passwords, so horizon + 1 with one password, and any other bit
    leads to the dead state. `passwords` distinct strings open the lock; with many, random play finds one.
    """
    horizon, players = as_whole_number(horizon, "horizon", 1), as_whole_number(players, "players", 1)
    require_choice("shape", shape, ("chain", "tree"))
    if (as_whole_number(passwords, "passwords", 1) - 1).bit_length() > horizon:
        raise InvalidInput(f"there are only {2**horizon} strings of {horizon} bits, so passwords cannot be {passwords}")
    most_states = 2.0 ** min(horizon, 500) if shape == "tree" else horizon * passwords
    most_rows = most_states * 2.0 ** min(players, 500)
    require_table(most_rows, players, most_rows, copies=8)
    # A state's label is all the bits entered so far.
    require_memory(most_states * (horizon + 200), f"labelling {most_states:,.0f} states", "shorten the horizon")

    secrets = _draw_secrets(horizon, passwords, np.random.default_rng(as_whole_number(seed, "seed", 0)))
    if shape == "tree":
        prefixes = [f"{number:b}"[1:] for number in range(1, 2**horizon)]
    else:
        prefixes = sorted(
            {secret[:length] for secret in secrets for length in range(horizon)}, key=lambda bits: (len(bits), bits)
        )
    numbers, dead = {prefix: number for number, prefix in enumerate(prefixes)}, len(prefixes)
    successors, opens = np.full((dead + 1, 2**players), dead), np.zeros((dead + 1, 2**players))
    for bit, agreed in (("0", 0), ("1", -1)):
        successors[:dead, agreed] = [numbers.get(prefix + bit, dead) for prefix in prefixes]
        opens[:dead, agreed] = [prefix + bit in secrets for prefix in prefixes]
    rows = successors.size
    return Game.from_rows(
        np.full((dead + 1, players), 2),
        np.repeat(opens.reshape(-1, 1), players, axis=1),
        sparse.csr_array((np.ones(rows), successors.ravel(), np.arange(rows + 1)), (rows, dead + 1)),
        horizon=horizon,
        initial=np.arange(dead + 1) == 0,
        states=["start", *prefixes[1:], "dead"],
    )


def _draw_secrets(length: int, count: int, rng: np.random.Generator) -> set[str]:
    secrets: set[str] = set()
    while len(secrets) < count:
        secrets.add("".join(map(str, rng.integers(2, size=length))))
    return secrets
