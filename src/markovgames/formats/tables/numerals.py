"""Numbers as people type them and spreadsheets display them: 1/3, 25%, 0,5, 1,250.50, ($3), -inf."""

import re
from collections.abc import Callable, Iterable
from math import nan

# A whole part in groups of three digits, or not; then decimals after another mark than the groups'.
_NUMERAL = re.compile(
    r"(?P<whole>[+-]?(?:[0-9]*|[1-9][0-9]{0,2}(?P<group>[,.'’\s])[0-9]{3}(?:(?P=group)[0-9]{3})*))"
    r"(?:(?!(?P=group))(?P<mark>[,.])(?P<decimals>[0-9]*))?(?P<exponent>[eE][+-]?[0-9]+)?"
)
_TWO_READINGS = re.compile(r"[+-]?[1-9][0-9]{0,2}([,.])[0-9]{3}")  # 1,234 and 1.234
INFINITY = re.compile(r"'?([+-]?) ?(?:inf|infinity|∞)", re.IGNORECASE)  # a spreadsheet wants the apostrophe
_PLAIN_SIGNS = str.maketrans("−–", "--", "$€£¥")
_OTHER_MARK = {",": ".", ".": ","}


def number_parser(texts: Iterable[str], decimal_comma: bool) -> Callable[[str], float]:
    """A reader that gives NaN for what is no number, and for 1,234 unless the other `texts` settle its meaning.

    `decimal_comma` says that the kind of file suggests commas, which counts only if no text shows a decimal mark.
    """
    marks = set(map(_decimal_mark, texts)) - {None}

    def parse_part(text: str) -> float:
        if unsure := _TWO_READINGS.fullmatch(text):
            if marks == {_OTHER_MARK[unsure[1]]}:
                return float(text.replace(unsure[1], ""))
            if len(marks) > 1 or (not marks and unsure[1] == "," and not decimal_comma):
                return nan
        if not (found := _NUMERAL.fullmatch(text)):
            return nan
        whole = found["whole"].replace(found["group"], "") if found["group"] else found["whole"]
        return float(f"{whole}.{found['decimals'] or ''}{found['exponent'] or ''}")

    def parse(text: str) -> float:
        body, divisor = _undecorated(text)
        if infinite := INFINITY.fullmatch(body):
            return float(f"{infinite[1]}inf") / divisor
        top, slash, bottom = body.partition("/")
        try:
            return parse_part(top.strip()) / (parse_part(bottom.strip()) if slash else 1) / divisor
        except (ValueError, ZeroDivisionError):
            return nan

    return parse


def explain_number(text: str) -> str:
    """Why a text that reads as NaN or infinity is refused."""
    if _TWO_READINGS.fullmatch(_undecorated(text)[0]):
        return f"{text!r} is ambiguous; write it without a thousands separator, or with the table's one decimal mark"
    return f"{text!r} is not a finite number" if text else "the number is missing"


def _undecorated(text: str) -> tuple[str, int]:
    """The text without currency, percent sign or an accountant's brackets, and what they divide it by."""
    text, divisor = text.translate(_PLAIN_SIGNS).strip(), 1
    if text.startswith("(") and text.endswith(")") and "-" not in text:
        text, divisor = text[1:-1], -1
    if text.endswith("%"):
        text, divisor = text[:-1], 100 * divisor
    return text.strip(), divisor


def _decimal_mark(text: str) -> str | None:
    """The decimal mark that a text proves, if any."""
    body = _undecorated(text)[0]
    if _TWO_READINGS.fullmatch(body) or not (found := _NUMERAL.fullmatch(body)):
        return None
    return found["mark"] or _OTHER_MARK.get(found["group"])
