"""`learn`: playing a method's episodes, and measuring what it learns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from markovgames.errors import InvalidInput
from markovgames.learning.agent import Agent, Seat
from markovgames.learning.checkpoint import Checkpoint, Saved, code_digests, fingerprint
from markovgames.learning.engine.agents import AgentTeam, within
from markovgames.learning.engine.environment import Environment, known_game
from markovgames.learning.engine.learner import Learner, as_option
from markovgames.learning.engine.setting import Setting
from markovgames.learning.evaluation.measure import measure_gap, regret_of
from markovgames.learning.methods import learner_class
from markovgames.learning.run import Run
from markovgames.model.availability import as_played
from markovgames.model.game import Game
from markovgames.model.policy.policy import Policy
from markovgames.model.validation import as_whole_number
from markovgames.runtime.progress import report_progress
from markovgames.simulation.simulator import CompiledSimulator, RewardRange, Simulator, steps_past_cut

if TYPE_CHECKING:
    import gymnasium
    import pettingzoo

AgentMaker = Callable[[Seat], Agent]
Team = Learner | AgentTeam

_CURVE_SPAN = 100  # the last budget of a curve over its first


def learn(
    game: "Game | Simulator | gymnasium.Env[Any, Any] | pettingzoo.ParallelEnv | pettingzoo.AECEnv",
    method: str | AgentMaker | Sequence[AgentMaker] = "probing",
    *,
    episodes: int,
    seed: int = 0,
    horizon: int | None = None,
    discount: ArrayLike | None = None,
    reward_range: RewardRange | None = None,
    curve: int | Iterable[int] = 1,
    checkpoint: str | PathLike[str] | None = None,
    checkpoint_seconds: float = 30.0,
    gap_episodes: int | None = None,
    **options: object,
) -> Run:
    """Learn a coarse correlated equilibrium by playing a game.

    Parameters
    ----------
    game : Game, Simulator, or a Gymnasium or PettingZoo environment
        Learners never see its tables.
    method : str, subclass of Agent, or a list with one for each player
        "probing", "spocmar", "v-learning", "nash-vi", "independent-q" or "correlated-q"; for one player also "ucbvi",
        "rmax" or "epsilon-greedy".
    episodes : int
        The most to play.
    seed : int
        The same seed gives the same policy.
    horizon : int, optional
        Where to cut a game that has none; by default at the first step whose discount is at most 0.01.
    discount : float or array_like, optional
        Replaces a `Game`'s, or states an environment's.
    reward_range : (low, high), optional
        Likewise. Each end is one number or one for each player.
    curve : int or iterable of int
        The budgets at which to measure, or how many, spread geometrically from a hundredth of `episodes`.
    checkpoint : path, optional
        A file from which the same call resumes.
    checkpoint_seconds : float
        How often it is written.
    gap_episodes : int, optional
        With no table, the episodes for each player that estimate the gap; 0 for none. By default 20,000, or for a
        Python simulator at most `episodes`.
    **options
        Passed to the method, or to your agents' constructors.

    Returns
    -------
    Run
        The policy, with its gap and values.

    Examples
    --------
    >>> import markovgames as mg
    >>> run = mg.learn(mg.games.random_game(horizon=3), episodes=10_000)
    >>> run.gap_kind
    'exact'
    """
    episodes, seed = as_whole_number(episodes, "episodes", 1), as_whole_number(seed, "seed", 0)
    source = _as_source(game, horizon, discount, reward_range)
    setting = Setting.of_source(source, horizon, reward_range, episodes, seed)
    name, make_team = _team_maker(method, options, setting.num_players)
    if gap_episodes is None:
        gap_episodes = 20_000 if isinstance(source, CompiledSimulator) else max(100, min(20_000, episodes))
    elif as_whole_number(gap_episodes, "gap_episodes", 0):
        as_whole_number(gap_episodes, "gap_episodes, unless 0,", 100)
    training = _Training(source, setting, make_team, reward_range is None)
    budgets = _budgets(curve, episodes, training.team.least_episodes)
    if checkpoint is not None:
        job = {
            "method": name,
            "set of options": options,
            "seed": seed,
            "list of budgets": budgets,
            "horizon": setting.horizon,
            "gap_episodes": gap_episodes,
            "game": fingerprint(source, setting, training.environment),
        }
        seconds, code = as_option(checkpoint_seconds, "checkpoint_seconds"), code_digests(source, method, options)
        training.resume(Checkpoint(checkpoint, seconds, setting, job | code), budgets)

    table, is_cut = known_game(source), bool(steps_past_cut(source, setting.horizon).any())
    for budget in budgets[len(training.points) :]:
        training.play_until(budget, budgets)
        policy, env = training.team.policy(training.done), training.environment.arrays
        if isinstance(policy, Policy):
            policy = as_played(policy, source.spaces)
        # An agent's stationary policy is its own choice. Any other was learned as if the game ended at the cut.
        if is_cut and isinstance(policy, Policy) and (setting.horizon == 1 or not policy.is_stationary):
            policy = replace(policy, valid_for=setting.horizon)
        measured, certificate = measure_gap(source, setting, policy, gap_episodes)
        whole_episodes = len(env.visits) and not training.team.cuts_episodes
        point = {
            "budget": budget,
            "episodes": training.done,
            "steps": int(env.steps[0]),
            "gap": measured.gap,
            "gap_kind": measured.gap_kind,
            "gap_low": measured.interval[0],
            "gap_high": measured.interval[1],
            "regret": regret_of(table, env.visits) if table and whole_episodes else None,
            "value": measured.value.tolist(),
        }
        training.points.append(point)
    details = {"ended_by": "agents" if training.done < episodes else "budget", **training.team.details()}
    return Run(name, seed, table, setting.horizon, is_cut, policy, measured, certificate, training.points, **details)


class _Training:
    """The team and the game that it plays. A team that plans by its budget starts afresh for each."""

    def __init__(
        self, source: Game | Simulator, setting: Setting, make_team: Callable[[Setting], Team], trusted: bool
    ) -> None:
        self._setting, self._make_team = setting, make_team
        self.team, self.environment = make_team(setting), Environment(source, setting, trusted)
        self._unplayed = {name: array.copy() for name, array in self.environment.get_state().items()}
        self._budget, self.done = setting.episodes, 0
        self._checkpoint: Checkpoint | None = None
        self.points: list[dict[str, Any]] = []

    def resume(self, checkpoint: Checkpoint, budgets: list[int]) -> None:
        self._checkpoint, saved = checkpoint, checkpoint.load()
        self._prepare(budgets[len(saved.points) if saved else 0])
        if saved:
            self.points, self.done = saved.points, saved.done
            self.team.set_state(within(saved.arrays, "team."))
            self.environment.set_state(within(saved.arrays, "game."))
        else:  # so that a bad path or an agent that cannot save fails now
            checkpoint.save(self._snapshot, now=True)

    def play_until(self, budget: int, budgets: list[int]) -> None:
        self._prepare(budget)
        afresh = self.team.plans_by_budget
        before, total = (sum(budgets[: len(self.points)]), sum(budgets)) if afresh else (0, budgets[-1])
        while self.done < budget and (played := self.team.play(self.environment, self.done, budget - self.done)):
            self.done += played
            if self._checkpoint:
                self._checkpoint.save(self._snapshot, now=self.done == self._setting.episodes)
            report_progress("learning", before + self.done, total)

    def _prepare(self, budget: int) -> None:
        if self.team.plans_by_budget and budget != self._budget:
            self.team, self._budget, self.done = self._make_team(replace(self._setting, episodes=budget)), budget, 0
            self.environment.set_state(self._unplayed)

    def _snapshot(self) -> Saved:
        parts = {"team": self.team.get_state(), "game": self.environment.get_state()}
        arrays = {f"{part}.{name}": array for part, state in parts.items() for name, array in state.items()}
        return Saved(self.points, self.done, arrays)


def _as_source(
    game: Any, horizon: int | None, discount: ArrayLike | None, reward_range: RewardRange | None
) -> Game | Simulator:
    if isinstance(game, Game):
        return game if discount is None else game.replace(discount=discount)
    if not isinstance(game, Simulator):
        from markovgames.simulation.environments.simulator import adapt

        return adapt(game, horizon=horizon, discount=discount, reward_range=reward_range)
    if discount is not None or reward_range is not None:
        raise InvalidInput("a Simulator states its own discount and reward_range; give them to its constructor")
    return game


def _team_maker(method: Any, options: dict[str, Any], players: int) -> tuple[str, Callable[[Setting], Team]]:
    if isinstance(method, str):
        return method, partial(learner_class(method, options, players), **options)
    makers = list(method) if isinstance(method, Sequence) else [method] * players
    if len(makers) != players or not all(map(callable, makers)):
        raise InvalidInput(
            f"method must be a name, a subclass of Agent, or a list of {players}, one for each player, not {method!r}"
        )
    names = dict.fromkeys(getattr(maker, "__name__", "agent") for maker in makers)
    return " + ".join(names), partial(AgentTeam, [partial(maker, **options) for maker in makers])


def _budgets(curve: Any, episodes: int, least: int) -> list[int]:
    if isinstance(curve, Integral) or not isinstance(curve, Iterable):
        count = min(as_whole_number(curve, "curve", 1), episodes)
        curve = (
            np.geomspace(episodes, min(episodes, max(least, episodes / _CURVE_SPAN)), count)
            .round()
            .astype(int)
            .tolist()
        )
    budgets = sorted({as_whole_number(budget, "a budget of the curve", 1) for budget in curve} | {episodes})
    if budgets[-1] > episodes:
        raise InvalidInput(f"the curve's budget {budgets[-1]:,} is above episodes={episodes:,}")
    return budgets
