"""`simulate`: episodes of play as a table."""

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from markovgames.analysis.arguments import check_start, check_steps
from markovgames.analysis.shocks import chances_by_row, draw_shocks, rows_with_shocks
from markovgames.certificate.certificate import require_game, require_markov
from markovgames.errors import InvalidPolicy
from markovgames.model.availability import played_rows
from markovgames.model.game import Game
from markovgames.model.labels import label_array, label_text
from markovgames.model.policy.frames import action_columns, label_column
from markovgames.model.policy.policy import Policy
from markovgames.model.policy.supports import SupportArrays
from markovgames.model.runs import frozen, starts_of
from markovgames.model.sampler import draw_entry
from markovgames.model.shocks import Shocks, ShocksLike, check_shocks
from markovgames.model.spaces import Spaces
from markovgames.model.validation import as_whole_number
from markovgames.runtime.compilation import int64, kernel
from markovgames.runtime.dispatch import extensible
from markovgames.runtime.memory import require_memory
from markovgames.runtime.progress import report_progress
from markovgames.simulation.automaton import Automaton
from markovgames.simulation.history import HistoryPolicy

_LARGEST_BLOCK = 1 << 18  # episodes × steps in one call


class _Block(NamedTuple):
    """Some of the steps played, with an entry for each."""

    episodes: np.ndarray
    steps: np.ndarray
    rows: np.ndarray
    rewards: np.ndarray  # (entries, players)
    successors: np.ndarray  # -1 where play ends


@extensible
def simulate(
    game: Game,
    policy: Policy | HistoryPolicy | Automaton,
    steps: int | None = None,
    *,
    episodes: int = 1,
    start: ArrayLike | None = None,
    shocks: ShocksLike | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Play independent episodes.

    Parameters
    ----------
    game : Game or Industry
        For an industry, `start` is the firms' levels, and the panel has a line for each slot in each period.
    policy : Policy, HistoryPolicy or Automaton
    steps : int, optional
        The most in an episode, by default the horizon.
    episodes : int
    start : int or array_like, shape (states,), optional
        A state's index or a distribution; by default the game's initial one.
    shocks : Shocks, str, float or array_like, optional
        Private shocks, under which the policy is the choice probabilities. The shock of each chosen action is drawn,
        counted in the reward, and shown in a column `shock_<player>`.
    seed : int

    Returns
    -------
    DataFrame
        A line for each step played, with columns episode, step, state, the actions `a_<player>`, the rewards drawn
        `u_<player>`, next_state (missing where play ends), and row, which indexes arrays like `game.rewards`.
    """
    require_game(game)
    if isinstance(policy, HistoryPolicy):
        policy.spaces.require_same(game.spaces)
        steps = check_steps(
            game, min(policy.num_steps, game.horizon or policy.num_steps) if steps is None else steps, None
        )
        if steps > policy.num_steps:
            raise InvalidPolicy(f"this policy was learned for {policy.num_steps:,} steps, so it cannot play {steps:,}")
    elif isinstance(policy, Automaton):
        policy.spaces.require_same(game.spaces)
        steps, own = check_steps(game, steps, None), policy.starting_from(game.initial)
        start = np.bincount(policy.states, own, game.num_states) if start is None else start
    else:
        require_markov(game, policy)
        steps = check_steps(game, steps, policy.valid_for)
    if shocks is not None:
        chances, shocks = chances_by_row(game, cast(Policy, policy)), check_shocks(shocks, game.spaces)
    episodes, rng = as_whole_number(episodes, "episodes", 1), np.random.default_rng(as_whole_number(seed, "seed", 0))
    _require_panel(game, episodes * (1 if game.can_terminate else steps))
    states = rng.choice(game.num_states, episodes, p=check_start(game, start))
    play = (
        _play_markov(game, policy, steps, states, rng)
        if isinstance(policy, Policy)
        else _play_history(game, policy, steps, states, rng)
    )
    blocks, lines = [], 0
    for block in play:
        blocks.append(block)
        lines += len(block.rows)
        if game.can_terminate:
            _require_panel(game, lines)
        report_progress("simulating", lines, None if game.can_terminate else episodes * steps)
    frame = _frame(game.spaces, _Block(*map(np.concatenate, zip(*blocks, strict=True))))
    if isinstance(shocks, Shocks):
        rows = frame["row"].to_numpy()
        drawn = rows_with_shocks(game)[rows] * draw_shocks(shocks, chances[rows], rng)
        for name, column in zip(map(label_text, game.players), drawn.T, strict=True):
            frame[f"u_{name}"] += column
            frame.insert(len(frame.columns) - 2, f"shock_{name}", column)
    return frame


def _require_panel(game: Game, lines: int) -> None:
    require_memory(lines * (160 + 64 * game.num_players), f"a panel of {lines:,} lines", "play fewer episodes or steps")


def _play_history(
    game: Game, policy: HistoryPolicy | Automaton, steps: int, states: np.ndarray, rng: np.random.Generator
) -> Iterator[_Block]:
    episodes, memory = np.arange(len(states)), policy.begin(len(states), rng)
    for step in range(steps):
        actions, memory = policy.act(step, states, memory, rng)
        rows = game.spaces.row_starts[states] + game.spaces.join_actions(states, actions)
        if game.spaces.available is not None:
            rows = played_rows(game.spaces, step)[rows]
        rewards, successors = game.layer(step).draw(rows, rng)
        yield _Block(episodes, np.full(len(rows), step), rows, rewards, successors)
        if not (live := successors >= 0).any():
            return
        episodes, states, memory = episodes[live], successors[live], memory[live]


def _play_markov(
    game: Game, policy: Policy, steps: int, states: np.ndarray, rng: np.random.Generator
) -> Iterator[_Block]:
    episodes, step = np.arange(len(states)), 0
    while step < steps and len(states):
        # Blocks grow as play lasts, so that short episodes waste few draws.
        steady = step >= policy.num_steps - 1 and not game.is_time_varying
        length = max(1, min(steps - step, 16 + step, _LARGEST_BLOCK // len(states))) if steady else 1
        layer, stored = game.layer(step), min(step, policy.num_steps - 1)
        table = layer.outcomes
        rows, entries, successors = played = np.full((3, len(states), length), -1)
        moves = frozen(table.starts.astype(np.uint32, copy=False)), table.successors.view(np.int32), table.probabilities
        _walk(
            policy.play.supports(stored),
            stored,
            game.spaces.row_starts,
            *moves,
            states,
            rng.random((*rows.shape, 2)),
            played,
        )
        which, when = taken = np.nonzero(rows >= 0)
        rewards = layer.draw_rewards(rows[taken], entries[taken], rng)
        yield _Block(episodes[which], step + when, rows[taken], rewards, successors[taken])
        live = successors[:, -1] >= 0
        episodes, states, step = episodes[live], successors[live, -1], step + length


@kernel
def _walk(
    play: SupportArrays,
    step: int,
    row_starts: np.ndarray,
    starts: np.ndarray,
    successors: np.ndarray,
    probabilities: np.ndarray,
    states: np.ndarray,
    uniforms: np.ndarray,
    played: np.ndarray,
) -> None:
    """Repeat one step of a policy. `played` (3, episodes, steps) gets each row, outcome and successor that occur."""
    choices = play.choices[min(step, len(play.choices) - 1)]
    for episode in range(len(states)):
        state = states[episode]
        for time in range(played.shape[2]):
            first, last = play.starts[choices[state]], play.starts[choices[state] + 1] - 1
            row = (
                row_starts[state] + play.joints[draw_entry(play.probabilities, first, last, uniforms[episode, time, 0])]
            )
            played[0, episode, time], stop = row, int64(starts[row + 1])
            entry = draw_entry(probabilities, int64(starts[row]), stop, uniforms[episode, time, 1])
            if entry == stop:
                break
            state = successors[entry]
            played[1, episode, time], played[2, episode, time] = entry, state
            if state < 0:
                break


def _frame(spaces: Spaces, played: _Block) -> pd.DataFrame:
    order = np.empty(len(played.rows), np.int64)
    order[starts_of(np.bincount(played.episodes))[played.episodes] + played.steps] = np.arange(len(order))
    episodes, steps, rows, rewards, successors = (column[order] for column in played)
    states, firsts = np.roll(successors, 1), steps == 0
    states[firsts] = np.searchsorted(spaces.row_starts, rows[firsts], side="right") - 1
    labels, names = label_array([*spaces.states, None]), [label_text(player) for player in spaces.players]
    columns = {
        "episode": episodes,
        "step": steps,
        "state": label_column(labels, states),
        **action_columns(spaces, states, rows - spaces.row_starts[states]),
        **{f"u_{name}": rewards[:, own] for own, name in enumerate(names)},
        "next_state": label_column(labels, successors),
        "row": rows,
    }
    return pd.DataFrame(columns, copy=False)
