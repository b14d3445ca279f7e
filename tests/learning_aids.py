"""Agents and simulators for the tests of learning."""

import numpy as np

import markovgames as mg


def policy_arrays(policy):
    return (policy.cells, policy.strategies) if isinstance(policy, mg.HistoryPolicy) else policy.play.arrays


def same_policy(one, other):
    return all(map(np.array_equal, policy_arrays(one), policy_arrays(other)))


class PlayedGame(mg.Simulator):
    """A table behind the Python interface. It raises `failure` once it has played `patience` steps."""

    def __init__(self, game, reward_range=(0, 1), reveal=True, patience=np.inf, failure=KeyboardInterrupt):
        timing = {"horizon": game.horizon, "discount": game.discount, "terminating": game.can_terminate}
        super().__init__(game.spaces, reward_range=reward_range, game=game if reveal else None, **timing)
        self.table, self.patience, self.failure, self.played = game, patience, failure, 0

    def reset(self, rng):
        return int(np.searchsorted(self.table.initial.cumsum(), rng.random()))

    def step(self, step, state, actions, rng):
        self.played += 1
        if self.played > self.patience:
            raise self.failure
        return self.table.sample(state, actions, rng, step)


class Recorder(mg.Agent):
    """Plays uniformly, and keeps all that it is told."""

    def __init__(self, seat):
        super().__init__(seat)
        self.rng, self.seen = seat.own_rng(), []

    def act(self, step, state):
        return int(self.rng.random() * self.seat.actions[state])

    def observe(self, *move):
        self.seen.append(move)

    def policy(self):
        return mg.Policy.uniform(self.seat.spaces)


def serve(pipe):
    """Runs in a process of its own, which never holds the game or another player."""
    agent = None
    for name, arguments in iter(pipe.recv, None):
        if name == "sit":
            agent = mg.learning.make_agent(*arguments)
        pipe.send(None if name == "sit" else getattr(agent, name)(*arguments))


class Remote(mg.Agent):
    def __init__(self, seat, pipes, name):
        super().__init__(seat)
        self.pipe = pipes[seat.player]
        self.call("sit", seat, name)

    def call(self, name, *arguments):
        self.pipe.send((name, arguments))
        return self.pipe.recv()

    def begin_episode(self):
        return self.call("begin_episode")

    def act(self, *place):
        return self.call("act", *place)

    def observe(self, *move):
        self.call("observe", *move)

    def policy(self):
        return self.call("policy")
