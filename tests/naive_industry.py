"""An industry by brute force: tables over ordered states [own level, each rival's], written straight from the rules."""

from itertools import product

import numpy as np


def profit(level, rivals):
    return 4 * level**2 / (6 + level**2 + (rivals**2).sum(axis=1)) - 0.4


def ladder(levels, up, down=0.0):
    moves = np.zeros((levels, levels))
    for level in range(levels):
        for target, chance in ((min(level + 1, levels - 1), up), (max(level - 1, 0), down), (level, 1 - up - down)):
            moves[level, target] += chance
    return moves


class Naive:
    """Takes the arguments of `Industry`. Play is (states, actions) probabilities, or (states, 1) investments."""

    def __init__(self, profit, firms, levels, discount, efficiency=None, actions=None, depreciation=0.0, **more):
        self.beta, self.alpha, self.firms, self.shape = discount, efficiency, firms, (levels + 1,) * firms
        self.scrap, self.setup = more.get("scrap"), more.get("setup")
        self.states = np.array(list(product(range(levels + 1), repeat=firms)))
        self.own, self.active = self.states[:, 0], self.states[:, 0] > 0
        self.profit = np.where(self.active, profit(np.maximum(self.own, 1), -np.sort(-self.states[:, 1:])), 0)
        pairs = actions.values() if actions else [(0, ladder(levels, 0)), (0, ladder(levels, 1))]
        self.costs = np.array([np.append(0, np.broadcast_to(cost, levels)) for cost, _ in pairs]).T[self.own]
        moves = np.array([np.pad(table, ((1, 0), (1, 0))) for _, table in pairs])
        moves[:, 0, more.get("entry_level", 1)] = 1
        self.down = np.array([0, 1, *range(1, levels)])
        is_common = more.get("shocks", "common") == "common"
        self.common, each = depreciation * is_common, depreciation * (not is_common)
        self.moves = moves @ ((1 - each) * np.eye(levels + 1) + each * np.eye(levels + 1)[self.down])
        self.moves = self.moves[:, self.own].swapaxes(0, 1)  # (states, actions, next level)

    def weights(self, play):
        return np.hstack([1 + 0 * play, self.alpha * play]) / (1 + self.alpha * play) if self.alpha else play

    def next_levels(self, play, stay):
        """(firms, states, next level)"""
        own = stay[:, None] * np.einsum("sa,sal->sl", self.weights(play), self.moves)
        own[:, 0] = 1 - stay
        return [own.reshape(*self.shape, -1).swapaxes(0, firm).reshape(own.shape) for firm in range(self.firms)]

    def after(self, value, play, stay):
        """(states, actions) the discounted value that follows each action."""
        table = value.reshape(self.shape)
        table = (1 - self.common) * table + self.common * table[np.ix_(*[self.down] * self.firms)]
        table = np.broadcast_to(table, (len(value), *self.shape))
        for chances in self.next_levels(play, stay)[:0:-1]:
            table = np.einsum("s...l,sl->s...", table, chances)
        return self.beta * np.einsum("sal,sl->sa", self.moves, table)

    def staying(self, after, play):
        spent = play[:, 0] * self.active if self.alpha else (np.where(play > 0, self.costs, 0) * play).sum(axis=1)
        return (self.weights(play) * after).sum(axis=1) - spent

    def total(self, staying, stay):
        (low, high), (cheap, dear) = self.scrap or (0, 0), self.setup or (0, 0)
        scrap = (1 - stay) * (low + stay * (high - low) + high) / 2
        setup = stay * (2 * cheap + stay * (dear - cheap)) / 2
        return self.profit + stay * staying + np.where(self.active, scrap, -setup)

    def respond(self, after):
        """Investment by bisection on the slope, with no formula for the best."""
        if self.alpha:
            low, high = np.zeros(len(after)), np.full(len(after), 64.0)
            for _ in range(55):
                middle = (low + high) / 2
                rises = (after[:, 1] - after[:, 0]) * self.alpha / (1 + self.alpha * middle) ** 2 > 1
                low, high = np.where(rises, middle, low), np.where(rises, high, middle)
            play = low[:, None]
        else:
            play = np.eye(after.shape[1])[(after - self.costs).argmax(axis=1)]
        staying, stay = self.staying(after, play), 1.0 * self.active
        for who, ends in ((self.active, self.scrap), (~self.active, self.setup)):
            if ends:
                stay[who] = np.clip((staying[who] - ends[0]) / max(ends[1] - ends[0], 1e-300), 0, 1)
        return play, stay, self.total(staying, stay)

    def solve(self):
        value = self.profit / (1 - self.beta)
        play, stay, _ = self.respond(0 * self.costs.clip(0, 1))
        for _ in range(3000):
            new_play, new_stay, new_value = self.respond(self.after(value, play, stay))
            if max(abs(new_value - value).max(), abs(new_play - play).max(), abs(new_stay - stay).max()) < 1e-10:
                return new_play, new_stay, new_value
            play, stay, value = (play + new_play) / 2, (stay + new_stay) / 2, new_value
        raise AssertionError("the naive solver did not settle")

    def evaluate(self, play, stay, steps=160):
        """The values of following the policy, and of the best response."""
        value = best = np.zeros(len(stay))
        for _ in range(steps):
            value = self.total(self.staying(self.after(value, play, stay), play), stay)
            best = self.respond(self.after(best, play, stay))[2]
        return value, best

    def chain(self, play, stay):
        chain = np.ones((len(stay), 1))
        for chances in self.next_levels(play, stay):
            chain = (chain[:, :, None] * chances[:, None]).reshape(len(stay), -1)
        lowered = np.eye(len(stay))[np.ravel_multi_index(self.down[self.states].T, self.shape)]
        return (1 - self.common) * chain + self.common * chain @ lowered

    def read(self, industry, table):
        """A table like `industry.states`, by ordered state."""
        rows = {tuple(levels): row for row, levels in enumerate(industry.states.tolist())}
        ordered = [(sorted(state, reverse=True), state[0]) for state in self.states.tolist()]
        return np.array([table[rows[tuple(levels)], levels.index(own)] for levels, own in ordered])
