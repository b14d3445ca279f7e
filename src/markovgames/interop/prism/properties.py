"""The properties of PRISM's language that are objectives, and the sets of states that they name."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from markovgames.errors import InvalidInput

SUPPORTED = (
    "the supported properties are P=? [F a], P=? [a U b], R=? [F a], R=? [C], R=? [S], T=? [F a] and S=? [a], with min "
    "or max where there is a choice"
)
_OPERATOR = re.compile(
    r"""\s*(?:<<(?P<coalition>[^>]*)>>)?\s*(?P<kind>LRA|[PRTS])\s*(?:\[exp\])?\s*(?:\{\s*"(?P<reward>[^"]*)"\s*\})?
    \s*(?P<direction>min|max)?\s*(?P<query>=\s*\?|[<>]=?[^\[]*)\s*\[(?P<body>.*)\]\s*;?\s*""",
    re.VERBOSE | re.DOTALL,
)
_REFUSED = {
    r"[FGUC]\s*(?:[<>]|\[|\^)|\bI\s*=": "step-bounded and reward-bounded properties are not supported",
    r"\bG\b": "G (globally) is not supported: the chance of G a is 1 less that of F !a, with min and max swapped",
    r"\bX\b|\bW\b|\|\|": "X (next), W (weak until) and conditional properties are not supported",
    r"\b(?:[PRTS]|LRA)(?:min|max)?\s*(?:\{[^}]*\})?\s*[<>=][^\[\]]*\[": "nested operators are not supported",
    r"Cdiscount": "discounted properties are not supported: import R=? [C], and use game.replace(discount=...)",
}


class Property(NamedTuple):
    kind: str  # "probability", "until" for a sum up to the target, "total" or "average"
    direction: str | None  # "min" or "max"
    coalition: list[str] | None
    paid: str  # "reward", "step", or "target" for 1 in each target state
    reward: str | None
    target: str | None  # formulas over states
    within: str | None = None

    @property
    def sign(self) -> float:
        return -1.0 if self.direction == "min" else 1.0


def parse_property(text: str, expressions: Collection[str] = ()) -> Property:
    """`expressions` are the atoms over variables, whose names must not be taken for operators."""

    def refusal(cause: str) -> InvalidInput:
        return InvalidInput(f"{text.strip()}: {cause}; {SUPPORTED}")

    if not (match := _OPERATOR.fullmatch(text)):
        raise refusal("multi-objective properties are not supported" if "multi" in text else "this is not a query")
    if "?" not in match["query"]:
        raise refusal("a threshold is not supported: ask for the value with =?")
    body, kind = match["body"].strip(), match["kind"]
    bare = _atoms(expressions).sub(lambda atom: "_" * len(atom[0]), body)
    for pattern, cause in _REFUSED.items():
        if re.search(pattern, bare):
            raise refusal(cause)
    coalition = None if match["coalition"] is None else re.findall(r"[^,\s]+", match["coalition"])
    terms = match["direction"], coalition
    steps = list(re.finditer(r"(?<![A-Za-z0-9])[FU](?![A-Za-z0-9])", bare))
    if kind in ("S", "LRA") and not steps:
        return Property("average", *terms, "target", None, body)
    if kind == "R" and body in ("C", "S", "LRA"):
        return Property("total" if body == "C" else "average", *terms, "reward", match["reward"], None)
    if len(steps) == 1:
        before, after = body[: steps[0].start()].strip(), body[steps[0].end() :]
        if kind == "P" and bool(before) == (steps[0][0] == "U"):
            return Property("probability", *terms, "target", None, after, before or None)
        if kind in ("R", "T") and before == ("" if steps[0][0] == "F" else "true"):
            return Property("until", *terms, "reward" if kind == "R" else "step", match["reward"], after)
    raise refusal("this path formula is not supported")


def _atoms(expressions: Collection[str]) -> re.Pattern[str]:
    longest_first = sorted(expressions, key=len, reverse=True)
    return re.compile("|".join(['"[^"]*"', *(rf"(?<!\w){re.escape(each)}(?!\w)" for each in longest_first)]))


def satisfying(formula: str, names: Collection[str], marked: Callable[[str], np.ndarray], size: int) -> np.ndarray:
    """(states,) where a formula of !, & and | holds. Its atoms are quoted labels, and the expressions in `names`."""
    tokens = re.findall(rf"{_atoms(names).pattern}|\w+|\S", formula)[::-1]

    def take(token: str) -> bool:
        return tokens[-1:] == [token] and bool(tokens.pop())

    def either() -> np.ndarray:
        holds = both()
        return holds | either() if take("|") else holds

    def both() -> np.ndarray:
        holds = atom()
        return holds & both() if take("&") else holds

    def atom() -> np.ndarray:
        token = tokens.pop() if tokens else ""
        if token == "!":
            return ~atom()
        if token in ("true", "false"):
            return np.full(size, token == "true")
        if token in names or (len(token) > 1 and token[0] == '"'):
            return marked(token.strip('"'))
        if token == "(" and (holds := either()) is not None and take(")"):
            return holds
        raise refusal

    refusal = InvalidInput(f'cannot read {formula.strip()!r}: join labels like "goal" with !, & and |')
    holds = either()
    if tokens:
        raise refusal
    return holds
