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
_SAMPLE = 4096  # the entries of each layer on which it is fitted
_RESTART = 32
_PLAY_WEIGHT, _RIDGE = 0.1, 1e-10
_NOISE = 8 * ROUNDOFF
_CHUNK = 512
_PATIENCE, _LONGEST_WAIT = 30, 200


class Phase(NamedTuple):
    step: float  # the share of the way to each best response
    layers: int | None  # how many of the iterate's are extrapolated; None for all
    patience: float  # the sweeps that it may take without halving the change


def _phases(discount: float) -> Iterator[Phase]:
    """Short steps settle cycles, and extrapolation finds unstable equilibria. Long, plain steps leave dead ends."""
    patience = _PATIENCE + min(1 / (1 - discount), _LONGEST_WAIT)
    yield Phase(1.0, 1, patience)
    for cycle in count():
        for step in (0.5, 0.8, 0.2, 1.0, 0.05 / (1 + cycle)):
            for layers in (0, None):
                yield Phase(step, layers, (patience + 4 / step) * 1.1**cycle)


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
        with gauss_seidel.sweeper, suppress(OutOfTime):
            for step, layers, patience in _phases(industry.discount):
                self.is_damped |= step < 1
                anderson = _Anderson(industry, iterate[:layers])
                record, waited, is_new_play = np.inf, 0, True
                while waited < patience:
                    before[:] = iterate[VALUE]
                    anderson.note_input()
                    gauss_seidel.sweep(iterate, step, is_new_play or layers is None)
                    self.sweeps, is_new_play = self.sweeps + 1, False
                    report_progress("solving", self.sweeps)
                    measure[:2], measure[2] = 0, np.inf
                    _measure(iterate[VALUE], before, gauss_seidel.profits, industry.least_payment, measure)
                    change, relative = measure[:2, 1:].max(axis=1)
                    if change <= aim * (eps or industry.tolerances(measure[2, 1:].min())):
                        yield self._policy(iterate)
                        aim /= 8
                    record, waited = (relative, 0) if relative < record / 2 else (record, waited + 1)
                    if waited < patience and layers != 0:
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
    """Replaces some layers of the iterate by the mixture of the latest sweeps' results whose changes cancel best.

    A large value's change counts in proportion to that value, so that a huge one does not drown the others.
    """

    def __init__(self, industry: Industry, layers: np.ndarray) -> None:
        entries = layers.shape[1] * layers.shape[2]
        self._industry, self._layers = industry, layers.reshape(len(layers), entries)
        self._sample = np.sort(np.random.default_rng(0).choice(entries, min(entries, _SAMPLE), replace=False))
        self._results = np.empty((MEMORY, layers.size))
        self._changes = np.empty((MEMORY, len(layers) * len(self._sample)))
        self._products, self._count = np.zeros((MEMORY, MEMORY)), 0

    def note_input(self) -> None:
        self._input = self._layers.take(self._sample, axis=1)

    def extrapolate(self) -> None:
        layers, output = self._layers, self._layers.take(self._sample, axis=1)
        if self._count == 0:
            self._scales = self._scales_at(output)
        newest, kept = self._count % MEMORY, min(self._count + 1, MEMORY)
        self._count = (self._count + 1) % _RESTART
        self._changes[newest] = ((output - self._input) / self._scales).ravel()
        _multiply(self._changes, newest, kept, self._products)
        products = self._products[:kept, :kept]
        lengths = np.sqrt(products.diagonal())
        if not (np.isfinite(lengths) & (lengths > 0)).all():
            self._count = 0
            return
        weights = np.linalg.solve(products / np.outer(lengths, lengths) + _RIDGE * np.eye(kept), 1 / lengths) / lengths
        _mix(layers.reshape(-1), self._results, newest, weights / weights.sum())
        if len(layers) > STAY:
            np.maximum(layers[STAY:], 0, out=layers[STAY:])
            np.minimum(layers[STAY], 1, out=layers[STAY])
            if self._industry.actions:
                layers[CHOICE:] /= np.maximum(layers[CHOICE:].sum(axis=0), ROUNDOFF)

    def _scales_at(self, sample: np.ndarray) -> np.ndarray:
        scales, sizes = np.full_like(sample, 1 / _PLAY_WEIGHT), abs(sample[VALUE])
        scales[VALUE] = sizes + max(np.median(sizes), self._industry.least_payment)
        if self._industry.efficiency:
            scales[CHOICE:] *= 1 / self._industry.efficiency + sample[CHOICE:]
        return scales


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
