"""The text form of a circuit: one gate a line, with `#` comments. Nothing in it is evaluated.

gate    := wire "=" (side ("<" | ">") side | sum)
sum     := ["+" | "-"] term {("+" | "-") term}
term    := factor {"*" factor | "/" number}, with at most one wire
factor  := wire | number
side    := a sum that comes to one bare wire or to a number
"""

import re

from markovgames.hardness.gates import WIRE_NAME, Assignment, Comparison, Gate, InvalidCircuit, Sum, quoted

_LINE_BREAK = re.compile(r"\r\n?|\n")
_TOKEN = re.compile(
    rf"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)|(?P<wire>{WIRE_NAME.pattern})|[<>=]=|\S"
)
_END = "end"
_MOST_FAULTS = 5


def parse_gates(text: str) -> tuple[list[Gate], list[int]]:
    """The gates, and the number of the line that holds each."""
    gates, lines, faults = [], [], []
    for number, line in enumerate(_LINE_BREAK.split(text), 1):
        if code := line.partition("#")[0].strip():
            try:
                gates.append(_Line(code).gate())
                lines.append(number)
            except InvalidCircuit as cause:
                faults.append(f"line {number}: {cause}")
                if len(faults) == _MOST_FAULTS:
                    break
    if faults:
        raise InvalidCircuit(*faults)
    return gates, lines


class _Line:
    """Recursive descent with one token in view. A token's kind is "number", "wire", "end" or the symbol itself."""

    def __init__(self, code: str) -> None:
        self._tokens = _TOKEN.finditer(code)
        self._kind = self._text = ""
        self._advance()

    def gate(self) -> Gate:
        output = self._take("wire", "a wire's name")
        self._take("=", "'='")
        weights, constant = self._sum()
        if self._kind not in ("<", ">"):
            self._take(_END, "one of + - * / < > or the end of the line")
            return Sum(output, weights, constant) if weights else Assignment(output, constant)
        order = self._advance()
        first, second = _side(weights, constant), _side(*self._sum())
        self._take(_END, "the end of the line")
        return Comparison(output, first, second) if order == "<" else Comparison(output, second, first)

    def _sum(self) -> tuple[dict[str, float], float]:
        weights: dict[str, float] = {}
        constant = 0.0
        sign = self._advance() if self._kind in ("+", "-") else "+"
        while True:
            wire, weight = self._term(-1.0 if sign == "-" else 1.0)
            if wire is None:
                constant += weight
            else:
                weights[wire] = weights.get(wire, 0.0) + weight
            if self._kind not in ("+", "-"):
                return weights, constant
            sign = self._advance()

    def _term(self, weight: float) -> tuple[str | None, float]:
        wire, operator = None, "*"
        while True:
            if operator == "/":
                if (divisor := float(self._take("number", "a number after '/'"))) == 0:
                    raise InvalidCircuit("division by zero")
                weight /= divisor
            elif self._kind != "wire":
                weight *= float(self._take("number", "a wire or a number"))
            elif wire is None:
                wire = self._advance()
            else:
                raise InvalidCircuit(f"no gate multiplies two wires, such as {quoted(wire)} and {quoted(self._text)}")
            if self._kind not in ("*", "/"):
                return wire, weight
            operator = self._advance()

    def _take(self, kind: str, expected: str) -> str:
        if self._kind != kind:
            found = "the end of the line" if self._kind == _END else quoted(self._text)
            raise InvalidCircuit(f"expected {expected}, but found {found}")
        return self._advance()

    def _advance(self) -> str:
        """Move past the token in view, and return its text."""
        passed, token = self._text, next(self._tokens, None)
        self._kind, self._text = (token.lastgroup or token[0], token[0]) if token else (_END, "")
        return passed


def _side(weights: dict[str, float], constant: float) -> str | float:
    if not weights:
        return constant
    if constant or list(weights.values()) != [1]:
        raise InvalidCircuit("each side of a comparison is one wire or one number; give the sum a wire of its own")
    return next(iter(weights))
