"""Driving the sweeps to a fixed point: Anderson acceleration, and damping where plain iteration cycles."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import NamedTuple

import numpy as np

from markovgames.industry.model import Industry
from markovgames.industry.policy import IndustryPolicy
from markovgames.industry.sweep import CHOICE, STAY, VALUE, GaussSeidel
from markovgames.model.objective import ROUNDOFF
from markovgames.runtime.compilation import kernel
from markovgames.runtime.deadline import Deadline, OutOfTime
from markovgames.runtime.progress import report_progress
from markovgames.runtime.vectors import dot

MEMORY = 6  # the sweeps that an extrapolation mixes
_SAMPLE = 8192  # the situations on which it is fitted
_RESTART = 32
_FIRST_STEP = 0.9  # a little short of the best response, which costs nothing and settles more industries
_PLAY_WEIGHT, _RIDGE = 0.03, 1e-10
_NOISE = 8 * ROUNDOFF
_CHUNK = 512
_PATIENCE, _LONGEST_WAIT = 30, 200


class Phase(NamedTuple):
    step: float  # the share of the way to each best response
    is_accelerated: bool
    patience: float  # the sweeps that it may take without halving the change


def _phases(discount: float) -> Iterator[Phase]:
    """Short steps settle cycles, and extrapolation finds unstable equilibria. Long, plain steps leave dead ends."""
    patience = _PATIENCE + min(1 / (1 - discount), _LONGEST_WAIT)
    yield Phase(_FIRST_STEP, True, patience)
    for cycle in count():
        for step in (0.5, 0.8, 0.2, 1.0, 0.05 / (1 + cycle)):
            for is_accelerated in (False, True):
                yield Phase(step, is_accelerated, (patience + 4 / step) * 1.1**cycle)


class Iteration:
    """Without a `start`, firms first expect their present profits for ever, and nobody invests, leaves or enters."""

    def __init__(self, industry: Industry, start: IndustryPolicy | None, threads: int, deadline: Deadline) -> None:
        self._industry, self._gauss_seidel = industry, GaussSeidel(industry, threads, deadline)
        rules, turn = industry.rules, industry.structures.by_situation
        self._iterate = iterate = np.zeros((CHOICE + len(industry.actions or [None]), *industry.structures.situations))
        iterate[VALUE] = self._gauss_seidel.profits / (1 - industry.discount)
        if start is not None:
            iterate[STAY:] = [turn(start.stay), *map(turn, np.moveaxis(start.choices, 2, 0))]
            if start.guess is not None:
                iterate[VALUE] = turn(start.guess)
        elif industry.actions:
            iterate[CHOICE + rules.costs.argmin(axis=1), :, np.arange(industry.levels + 1)] = 1
        if start is None or not rules.can_exit:
            iterate[STAY, :, 1:] = 1
        if not rules.can_enter:
            iterate[:CHOICE, :, 0] = 0
        self.sweeps, self.is_damped = 0, False

    def candidates(self, eps: float | None) -> Iterator[IndustryPolicy]:
        """Policies that have settled ever more closely; and at the deadline, the one that came closest."""
        industry, iterate, gauss_seidel = self._industry, self._iterate, self._gauss_seidel
        before, closest, least_change = np.empty_like(iterate[VALUE]), iterate, np.inf
        aim, measure = 0.7 * (1 - industry.discount), np.empty((3, industry.levels + 1))
        anderson = _Anderson(industry, iterate, gauss_seidel.is_stale)
        with gauss_seidel.sweeper, suppress(OutOfTime):
            for step, is_accelerated, patience in _phases(industry.discount):
                self.is_damped |= step < _FIRST_STEP
                anderson.restart()
                record, waited = np.inf, 0
                while waited < patience:
                    before[:] = iterate[VALUE]
                    if is_accelerated:
                        anderson.note_input()
                    gauss_seidel.sweep(iterate, step)
                    self.sweeps += 1
                    report_progress("solving", self.sweeps)
                    measure[:2], measure[2] = 0, np.inf
                    _measure(iterate[VALUE], before, gauss_seidel.profits, industry.least_payment, measure)
                    change, relative = measure[:2, 1:].max(axis=1)
                    if change <= aim * (eps or industry.tolerances(measure[2, 1:].min())):
                        yield self._policy(iterate)
                        aim /= 8
                    record, waited = (relative, 0) if relative < record / 2 else (record, waited + 1)
                    if waited < patience and is_accelerated:
                        anderson.extrapolate()
                if relative < least_change:
                    closest, least_change = iterate.copy(), relative
        yield self._policy(iterate if self.sweeps and relative < least_change else closest)

    def _policy(self, iterate: np.ndarray) -> IndustryPolicy:
        industry = self._industry
        places = industry.structures.rivals * np.int64(industry.levels + 1) + industry.states
        value, stay, *layers = (layer.take(places) for layer in iterate)
        choices = np.stack(layers, axis=2)
        if industry.actions:  # an extrapolation, or a start from another industry, may be all that the deadline left
            is_available = np.isfinite(industry.rules.costs)[industry.states]
            choices *= is_available
            choices += is_available & ~choices.any(axis=2, keepdims=True)
            choices /= choices.sum(axis=2, keepdims=True)
        return IndustryPolicy.from_solver(industry, choices, stay, value)


@kernel
def _measure(values: np.ndarray, before: np.ndarray, profits: np.ndarray, floor: float, measure: np.ndarray) -> None:
    """For each level: the largest change that is more than rounding, the largest relative one, and the least size."""
    for row in range(len(values)):
        for level in range(values.shape[1]):
            size = max(abs(values[row, level]), abs(profits[row, level]), floor)
            change = abs(values[row, level] - before[row, level])
            measure[0, level] = max(measure[0, level], change if change > _NOISE * size else 0.0)
            measure[1, level], measure[2, level] = max(measure[1, level], change / size), min(measure[2, level], size)


class _Anderson:
    """Replaces the iterate by the mixture of the latest sweeps' results whose changes cancel best.

    The mixture is fitted on a sample of the situations: some at random, and those that changed most, since a slow
    cycle between rivals often lives in a dozen of them. All values are mixed, but play only in the sample. Elsewhere
    it follows the values, and mixing it would cost as much as a sweep.
    """

    def __init__(self, industry: Industry, iterate: np.ndarray, is_stale: np.ndarray) -> None:
        self._industry, self._layers, self._is_stale = industry, iterate.reshape(len(iterate), -1), is_stale
        self._random = np.random.default_rng(0).integers(iterate[VALUE].size, size=_SAMPLE // 2)
        self._values, self._products = np.empty((MEMORY, iterate[VALUE].size)), np.zeros((MEMORY, MEMORY))
        self.restart()

    def restart(self) -> None:
        self._count = 0

    def note_input(self) -> None:
        self._input = self._layers.take(self._sample, axis=1) if self._count else self._layers.copy()

    def extrapolate(self) -> None:
        if self._count == 0:
            self._draw_sample()
        output = self._layers.take(self._sample, axis=1)
        newest, kept = self._count % MEMORY, min(self._count + 1, MEMORY)
        self._count = (self._count + 1) % _RESTART
        self._changes[newest] = ((output - self._input) / self._scales).ravel()
        _multiply(self._changes, newest, kept, self._products)
        products = self._products[:kept, :kept]
        lengths = np.sqrt(products.diagonal())
        if not (np.isfinite(lengths) & (lengths > 0)).all():
            return self.restart()
        weights = np.linalg.solve(products / np.outer(lengths, lengths) + _RIDGE * np.eye(kept), 1 / lengths) / lengths
        weights /= weights.sum()
        _mix(self._layers[VALUE], self._values, newest, weights)
        _mix(output[STAY:].reshape(-1), self._plays, newest, weights)
        np.maximum(output, 0, out=output)
        np.minimum(output[STAY], 1, out=output[STAY])
        if self._industry.actions:
            output[CHOICE:] /= np.maximum(output[CHOICE:].sum(axis=0), ROUNDOFF)
        for layer in range(STAY, len(output)):
            self._layers[layer].put(self._sample, output[layer])
        self._is_stale[self._rows] = True

    def _draw_sample(self) -> None:
        """A large value's change counts in proportion to that value, so that a huge one does not drown the others."""
        layers, industry = self._layers, self._industry
        scales, sizes = np.full_like(layers, 1 / _PLAY_WEIGHT), abs(layers[VALUE])
        scales[VALUE] = sizes + max(np.median(sizes[self._random]), industry.least_payment)
        if industry.efficiency:
            scales[CHOICE] *= 1 / industry.efficiency + layers[CHOICE]
        if len(sizes) <= _SAMPLE:
            self._sample = np.arange(len(sizes))
        else:
            changes = (abs(layers - self._input) / scales).max(axis=0)
            self._sample = np.union1d(self._random, np.argpartition(-changes, _SAMPLE // 2)[: _SAMPLE // 2])
        self._input, self._scales = self._input.take(self._sample, axis=1), scales.take(self._sample, axis=1)
        self._rows = np.unique(self._sample // (industry.levels + 1))
        self._changes = np.empty((MEMORY, self._scales.size))
        self._plays = np.empty((MEMORY, self._scales[STAY:].size))


@kernel
def _multiply(changes: np.ndarray, newest: int, kept: int, products: np.ndarray) -> None:
    for other in range(kept):
        products[newest, other] = products[other, newest] = dot(changes[newest], changes[other], changes.shape[1])


@kernel
def _mix(iterate: np.ndarray, results: np.ndarray, newest: int, weights: np.ndarray) -> None:
    """Keep `iterate` as the newest result, and mix in the others. An entry on which all agree stays as it is."""
    for first in range(0, len(iterate), _CHUNK):
        mixed, latest = iterate[first : first + _CHUNK], results[newest, first : first + _CHUNK]
        for entry in range(len(mixed)):
            latest[entry] = mixed[entry]
        for other in range(len(weights)):
            if other != newest:
                weight, result = weights[other], results[other, first : first + _CHUNK]
                for entry in range(len(mixed)):
                    mixed[entry] += weight * (result[entry] - latest[entry])
