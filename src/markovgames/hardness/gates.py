"""The gates of a generalized circuit. Each defines one wire, its `output`, whose value lies in [0, 1]."""

import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

from markovgames.errors import InvalidInput

WIRE_NAME = re.compile(r"[^\W\d]\w*")
LARGEST_WEIGHT = 1e12


class InvalidCircuit(InvalidInput):
    """The gates or text do not describe a circuit."""


@dataclass(frozen=True, slots=True)
class Sum:
    """output = Σ weight × wire + constant, clipped to [0, 1]. `weights` is {wire: weight}."""

    output: str
    weights: Mapping[str, float]
    constant: float = 0.0

    def __post_init__(self) -> None:
        _check_name(self.output)
        if not isinstance(self.weights, Mapping) or not self.weights:
            raise InvalidCircuit(f"the sum for {quoted(self.output)} needs one or more weights, as {{wire: weight}}")
        for wire in self.weights:
            _check_name(wire)
        for number in (*self.weights.values(), self.constant):
            _check_number(number, -LARGEST_WEIGHT, LARGEST_WEIGHT, "a weight or constant", self.output)
        object.__setattr__(self, "weights", dict(self.weights))

    def signal(self) -> tuple[Mapping[str, float], float]:
        return self.weights, self.constant

    def __str__(self) -> str:
        return f"{self.output} = {affine_text(self.weights, self.constant)}"


@dataclass(frozen=True, slots=True)
class Comparison:
    """output = 1 if left < right, 0 if left > right, and anything at a tie. A side is a wire or a number in [0, 1]."""

    output: str
    left: str | float
    right: str | float

    def __post_init__(self) -> None:
        _check_name(self.output)
        for side in (self.left, self.right):
            if isinstance(side, str):
                _check_name(side)
            else:
                _check_number(side, 0, 1, "a compared number", self.output)

    def signal(self) -> tuple[Mapping[str, float], float]:
        weights: dict[str, float] = {}
        constant = 0.0
        for side, sign in ((self.left, -1.0), (self.right, 1.0)):
            if isinstance(side, str):
                weights[side] = weights.get(side, 0.0) + sign
            else:
                constant += sign * side
        return weights, constant

    def __str__(self) -> str:
        left, right = (side if isinstance(side, str) else _number_text(side) for side in (self.left, self.right))
        return f"{self.output} = {left} < {right}"


@dataclass(frozen=True, slots=True)
class Assignment:
    """output = value, a number in [0, 1]."""

    output: str
    value: float

    def __post_init__(self) -> None:
        _check_name(self.output)
        _check_number(self.value, 0, 1, "the value", self.output)

    def signal(self) -> tuple[Mapping[str, float], float]:
        return {}, self.value

    def __str__(self) -> str:
        return f"{self.output} = {_number_text(self.value)}"


# A gate's `signal()` is the affine function that it reads, as ({wire: weight}, constant). A sum or an assignment
# copies the signal, and a comparison follows its sign.
Gate = Sum | Comparison | Assignment


def quoted(text: object) -> str:
    """Users' text for a message: short, and with control characters spelt out."""
    return reprlib.repr(text)


def affine_text(weights: Mapping[str, float], constant: float) -> str:
    terms = [
        (weight, wire if abs(weight) == 1 else f"{_number_text(weight)}*{wire}") for wire, weight in weights.items()
    ]
    if constant or not terms:
        terms.append((constant, _number_text(constant)))
    text = "".join(f" {'-' if weight < 0 else '+'} {term}" for weight, term in terms)
    return ("-" if terms[0][0] < 0 else "") + text[3:]


def _number_text(number: float) -> str:
    """The number's size, in the fewest digits that read back the same."""
    return repr(abs(float(number))).removesuffix(".0")


def _check_name(wire: object) -> None:
    if not (isinstance(wire, str) and WIRE_NAME.fullmatch(wire)):
        raise InvalidCircuit(f"{quoted(wire)} cannot name a wire: use a letter or _, then letters, digits and _")


def _check_number(number: float, low: float, high: float, what: str, output: str) -> None:
    if not (isinstance(number, float | Real) and low <= number <= high):
        raise InvalidCircuit(f"{what} for {quoted(output)} must be in [{low:g}, {high:g}], not {quoted(number)}")
