"""Imported tables against real episodes: what is refused, what is mended, and what must pass."""

from collections import deque

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv
from hypothesis import given, settings
from hypothesis import strategies as st
from pettingzoo import AECEnv
from pettingzoo.classic.rps import rps
from pettingzoo.utils import OrderEnforcingWrapper, TerminateIllegalWrapper

import markovgames as mg
from markovgames.interop import ForeignSimulator, from_environment, from_gymnasium, to_gymnasium
from sample_games import random_game


def sampled(env, **options):
    return from_environment(env, lambda env: env.s, lambda env, state: setattr(env, "s", state), resets=20, **options)


def dry_lake(**options):
    return gymnasium.make("FrozenLake-v1", is_slippery=False, **options)


def altered(change, base=FrozenLakeEnv, **options):
    """A subclass that inherits `P`. `change(env, state, reward, terminated)` returns those and `truncated`."""

    class Altered(base):
        def reset(self, *, seed=None, options=None):
            self.clock = 0
            return super().reset(seed=seed)

        def step(self, action):
            self.clock += 1
            self.s, *rest = change(self, *super().step(action)[:3])
            return self.s, *rest, {}

    return Altered(**options)


def charging_lake():
    return altered(lambda env, state, reward, over: (state, reward - 0.1, over, False), is_slippery=False)


def with_table_of(env, other):
    """`env` plays as before, but shows the table of `other`."""
    rules, step = env.P, env.step

    def play(action):
        env.P = rules
        result = step(action)
        env.P = other.P
        return result

    env.P, env.step = other.P, play
    return env


def starting_at(*states):
    class Elsewhere(FrozenLakeEnv):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.s = int(self.np_random.choice(states))
            return self.s, {}

    return Elsewhere(desc=["SSF", "FFG"])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (charging_lake, r"step 0 .* state 0, actions \(\d\) pays -0.1 and .* in the table it pays 0 "),
        (lambda: altered(lambda env, s, r, over: (s, 10 * r, over, False), map_name="8x8"), "pays 10 and ends"),
        (lambda: altered(lambda env, s, r, over: (s, r + 5 * over, over, False), TaxiEnv), "pays 25 and ends"),
        (lambda: altered(lambda env, s, r, over: (0 if s == 14 else s, r, over, False)), "leads to state 0, but"),
        (lambda: altered(lambda env, s, r, over: (s, r, over and r > 0, False)), "in the table it .*ends"),
        (lambda: altered(lambda env, s, r, over: (s, r, over or s == 2, False)), "pays 0 and ends, but"),
        (lambda: altered(lambda env, s, r, over: (s, r, over, s == 2)), "leads to state 2, with a truncation"),
        (lambda: altered(lambda env, s, r, over: (s, r - (env.clock > 60), over, False)), r"at step 60 .* pays -1"),
        (lambda: with_table_of(FrozenLakeEnv(success_rate=0.5), FrozenLakeEnv()), "times in .* the probability"),
        (lambda: with_table_of(FrozenLakeEnv(is_slippery=False), FrozenLakeEnv()), "times in .* the probability"),
        (lambda: starting_at(0, 1, 2), "start in state 2, but the table gives that the probability 0;"),
        (lambda: starting_at(0, 0, 0, 0, 0, 1), "start in state 0, but the table gives that the probability 0.5"),
    ],
)
def test_a_table_that_play_contradicts_is_refused(make, message):
    with pytest.raises(mg.InvalidGame, match="does not play as its table `P` says: .*" + message):
        from_gymnasium(make(), discount=0.99)


def test_an_observation_wrapper_may_disguise_the_state_but_not_change_the_rewards():
    class Paying(wrappers.FlattenObservation):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, reward + 1, *rest

    assert mg.solve(from_gymnasium(wrappers.FlattenObservation(dry_lake()))).value == pytest.approx(1)
    with pytest.raises(mg.InvalidGame, match="pays 1 and"):
        from_gymnasium(Paying(dry_lake()))


def test_the_charging_lake_is_sampled_or_learned_without_its_table():
    assert mg.solve(sampled(charging_lake(), deterministic=True, horizon=8)).value == pytest.approx(0.4)
    with pytest.raises(mg.InvalidInput, match=r"does not play as its table .*pays -0.1.* pass reward_range"):
        mg.learn(charging_lake(), horizon=8, episodes=100)
    run = mg.learn(charging_lake(), horizon=8, reward_range=(-0.1, 0.9), episodes=300, gap_episodes=100)
    assert run.gap_kind == "estimate"


class Tabular(gymnasium.Env):
    """A random `P`, with rare outcomes, repeated successors and endings, that is played faithfully."""

    def __init__(self, seed, noise=0.0):
        rng, self.noise = np.random.default_rng(seed), noise
        states, actions, ending = int(rng.integers(1, 8)), int(rng.integers(1, 4)), rng.choice([0, 0.1, 0.8])
        self.observation_space, self.action_space = spaces.Discrete(states), spaces.Discrete(actions)
        self.initial_state_distrib = rng.dirichlet(np.full(states, 0.3))

        def outcomes():
            odds = rng.dirichlet(np.full(rng.integers(1, 6), 0.3))
            return [(p, int(rng.integers(states)), int(rng.integers(3)) / 10, rng.random() < ending) for p in odds]

        self.P = [[outcomes() for _ in range(actions)] for _ in range(states)]

    def draw(self, odds):
        return int(np.cumsum(odds).searchsorted(self.np_random.random()))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = self.draw(self.initial_state_distrib)
        return self.s, {}

    def step(self, action):
        listed = self.P[self.s][action]
        _, self.s, reward, terminated = listed[self.draw([outcome[0] for outcome in listed])]
        return self.s, np.float32(reward + self.noise * self.np_random.normal()), terminated, False, {}


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from([1, 3, 50]), st.sampled_from([0, 1]), st.integers(1, 40))
def test_faithful_environments_pass_with_their_own_limits(seed, samples, noise, limit):
    assert from_gymnasium(Tabular(seed), discount=0.9).horizon is None
    assert from_gymnasium(wrappers.TimeLimit(Tabular(seed), limit)).horizon == limit
    assert sampled(Tabular(seed, noise), samples=samples, discount=0.9, seed=seed).horizon is None


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("FrozenLake8x8-v1", {}),
        ("FrozenLake-v1", {"success_rate": 0.8, "reward_schedule": (5, -2, -0.01)}),
        ("CliffWalkingSlippery-v1", {"max_episode_steps": 70}),
        ("Taxi-v4", {"is_rainy": True}),
    ],
)
def test_gymnasiums_own_variants_pass(name, options):
    env = wrappers.Autoreset(gymnasium.make(name, **options))
    assert from_gymnasium(env).horizon == env.spec.max_episode_steps


@pytest.mark.parametrize("importer", [from_gymnasium, lambda env: sampled(env, samples=5)])
def test_the_environment_is_left_as_it_was(importer):
    def episode(interrupt):
        env = wrappers.RecordEpisodeStatistics(gymnasium.make("FrozenLake-v1", max_episode_steps=30))
        seen = [env.reset(seed=4)[0], env.step(3)[0]]
        interrupt(env)
        assert env.return_queue == deque()
        return seen + [env.step(3)[:4] for _ in range(29)]

    assert episode(importer) == episode(lambda env: None)


def test_the_check_draws_nothing():
    class Undrawable(FrozenLakeEnv):
        def render(self):
            raise AssertionError("a frame was drawn")

    env = Undrawable(render_mode="human")
    assert (from_gymnasium(env, horizon=3).horizon, env.render_mode) == (3, "human")
    assert from_gymnasium(wrappers.RenderCollection(Undrawable(render_mode="ansi")), horizon=3).horizon == 3


class Forbidding(FrozenLakeEnv):
    """Moving down from the start is forbidden by its reward."""

    def __init__(self, forbidden=(1,)):
        super().__init__(desc=["SF", "GF"], is_slippery=False)
        for action in forbidden:
            self.P[0][action] = [(1.0, 2, -np.inf, True), (0.0, 0, -np.inf, False)]


def test_a_reward_of_minus_infinity_removes_the_action():
    for game in (from_gymnasium(Forbidding(), discount=0.5), sampled(Forbidding(), discount=0.5, deterministic=True)):
        assert tuple(game.spaces.menu(0, 0)) == (0, 2, 3)
        assert mg.solve(game).value == pytest.approx(0.25)  # right, down and left
    run = mg.learn(Forbidding(), horizon=3, episodes=1000)
    assert (run.gap_kind, run.value[0] > 0.9) == ("exact", True)
    with pytest.raises(mg.InvalidGame, match="state 0"):
        from_gymnasium(Forbidding(range(4)), discount=0.5)


def test_a_table_without_a_step_is_refused():
    class OnlyTable(FrozenLakeEnv):
        step = gymnasium.Env.step

    with pytest.raises(mg.InvalidGame, match="OnlyTable has no `step`"):
        from_gymnasium(OnlyTable(), horizon=3)


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (dry_lake, {"deterministic": True, "horizon": 6}, "in the table it .* is not deterministic, or remembers"),
        (dry_lake, {"horizon": 6}, "rare or absent in the samples.* remembers"),
        (lambda: gymnasium.make("FrozenLake-v1"), {}, "real steps, and never in .* samples"),
    ],
)
def test_a_wrappers_memory_is_found(make, options, message):
    with pytest.raises(mg.InvalidGame, match=message):
        sampled(wrappers.StickyAction(make(), 0.5), **options)


class FrameSkip(gymnasium.Wrapper):
    def step(self, action):
        first = self.env.step(action)
        return first if first[2] or first[3] else self.env.step(action)


def test_time_limits_are_counted_in_the_agents_steps():
    for wrap in (lambda env: wrappers.RepeatAction(env, 2), FrameSkip):
        assert sampled(wrap(dry_lake(max_episode_steps=4)), deterministic=True).horizon == 2
        assert sampled(wrap(gymnasium.make("FrozenLake-v1")), samples=20).horizon == 50
        with pytest.raises(mg.InvalidGame, match=r"at step 2 .* with a truncation"):  # the last step is half a step
            sampled(wrap(dry_lake(max_episode_steps=5)), deterministic=True)
    assert ForeignSimulator(wrappers.RepeatAction(dry_lake(max_episode_steps=4), 2), reward_range=(0, 1)).horizon == 2
    assert mg.solve(sampled(dry_lake(max_episode_steps=1), deterministic=True, horizon=6)).value == pytest.approx(1)


def test_an_environments_own_clock_is_found():
    truncating = altered(lambda env, s, r, over: (s, r, over, env.clock == 20))
    terminating = altered(lambda env, s, r, over: (s, r, over or env.clock == 20, False))
    for importer in (from_gymnasium, sampled):
        assert [importer(env).horizon for env in (truncating, terminating)] == [20, 20]
        assert [importer(env, horizon=30).horizon for env in (truncating, terminating)] == [30, 20]
    assert ForeignSimulator(truncating, discount=0.99).game.horizon == 20
    with pytest.raises(mg.InvalidInput, match="episodes end after 20 steps"):
        ForeignSimulator(truncating, horizon=30)


def test_pettingzoos_limit_on_cycles_is_found():
    game = from_environment(rps.env(max_cycles=7), lambda env: 0, lambda env, state: None, deterministic=True, resets=2)
    assert (game.horizon, game.rewards[:, 0].tolist()) == (7, [0, -1, 1, 1, 0, -1, -1, 1, 0])


def test_blackjack_is_sampled():
    def get_state(env):
        return sum(env.player), 1 in env.player, env.dealer[0]

    def set_state(env, state):
        total, has_ace, card = state
        env.player = [1] * has_ace + [total - has_ace]
        env.dealer = [card, gymnasium.envs.toy_text.blackjack.draw_card(env.np_random)]

    env = gymnasium.make("Blackjack-v1", sab=False)
    game = from_environment(env, get_state, set_state, samples=10, resets=200)
    assert game.estimated
    assert game.rewards[game.spaces.row(game.states.index((20, False, 10)), [1]), 0] <= -0.6  # only an ace saves a hit


class Nim(AECEnv):
    """Four stones; take one or two, but open with one. Whoever takes the last wins."""

    metadata = {"name": "nim"}  # noqa: RUF012
    possible_agents = ("first", "second")

    def __init__(self, mask_in_info):
        self.mask_in_info = mask_in_info

    def observation_space(self, agent):
        return spaces.Discrete(5)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.stones, self.agent_selection = list(self.possible_agents), 4, "first"
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.inform()

    def mask(self):
        return {"action_mask": np.array([1, 1 < self.stones < 4], np.int8)}

    def inform(self):
        self.infos = {agent: self.mask() if self.mask_in_info else {} for agent in self.agents}

    def observe(self, agent):
        return self.stones if self.mask_in_info else {"observation": self.stones, **self.mask()}

    def step(self, action):
        mover, self.stones = self.agent_selection, self.stones - 1 - action
        if not self.stones:
            self.rewards = {agent: 1 if agent == mover else -1 for agent in self.agents}
            self.terminations = dict.fromkeys(self.agents, True)
        self.agent_selection = "second" if mover == "first" else "first"
        self.inform()


@pytest.mark.parametrize("mask_in_info", [False, True])
def test_a_wrapper_that_punishes_illegal_moves_sees_the_mask_of_the_state_that_was_set(mask_in_info):
    def set_state(env, state):
        env.stones, env.agent_selection = state

    def imported(env):
        return from_environment(env, lambda env: (env.stones, env.agent_selection), set_state, deterministic=True)

    game = imported(OrderEnforcingWrapper(TerminateIllegalWrapper(Nim(mask_in_info), -1)))
    assert game.rewards.tolist() == imported(Nim(mask_in_info)).rewards.tolist()
    # The second player faces three stones, and cannot take them all.
    assert (game.estimated, mg.solve(game).value.tolist()) == (False, [1, -1])


def test_a_state_must_hold_the_turn():
    with pytest.raises(mg.InvalidGame, match="turn of 'first' after set_state"):
        from_environment(Nim(False), lambda env: env.stones, lambda env, stones: setattr(env, "stones", stones))


def walk_up(simulator, steps):
    """The states of an episode in CliffWalking."""
    rng = np.random.default_rng(0)
    states = [simulator.reset(rng)]
    while states[-1] is not None and len(states) <= steps:
        states.append(simulator.step(len(states) - 1, states[-1], [0], rng)[1])
    return states


def test_learning_past_the_time_limit():
    env = wrappers.Autoreset(gymnasium.make("CliffWalking-v1", max_episode_steps=2))
    assert walk_up(ForeignSimulator(env, horizon=5), 5) == [36, 24, 12, 0, 0, 0]
    env.reset()
    assert [env.step(0)[3] for _ in range(2)] == [False, True]

    env = wrappers.TimeAwareObservation(gymnasium.make("CliffWalking-v1", max_episode_steps=2), flatten=False)
    simulator = ForeignSimulator(env, horizon=5, reward_range=(-100, 0))
    assert walk_up(simulator, 5) == [3 * 36, 3 * 24 + 1, None]


def test_a_subclass_of_our_own_environment_is_not_trusted():
    game = random_game(3, states=3, players=1, horizon=2)

    class Doubled(type(to_gymnasium(game))):
        def step(self, action):
            state, reward, *rest = super().step(action)
            return state, 2 * reward, *rest

    assert ForeignSimulator(Doubled(game), horizon=2, reward_range=(-9, 9)).game is None


def test_an_unbounded_observation_is_too_large():
    env = wrappers.TransformObservation(dry_lake(), np.atleast_1d, spaces.Box(0, np.inf, (1,), np.int64))
    with pytest.raises(mg.TooLarge, match="more than 1,000,000 states"):
        mg.learn(env, reward_range=(0, 1), episodes=100)
