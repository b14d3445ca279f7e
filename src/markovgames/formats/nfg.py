"""Gambit's normal-form games (.nfg), in which the first player's action varies fastest."""

import re
from collections.abc import Iterable
from itertools import islice
from math import isfinite, nan, prod

import numpy as np

from markovgames.errors import InvalidGame, InvalidInput
from markovgames.formats.omissions import refuse_losses
from markovgames.model.game import Game
from markovgames.model.labels import Labels, label_text
from markovgames.model.spaces import MOST_ROWS, Spaces

_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"', re.DOTALL)
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}]|[^\s{}",]+', re.DOTALL)
_NUMBER = re.compile(r"([+-]?(?:[0-9]++\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)(?:/([0-9]+))?")
_WHOLE = re.compile(r"[0-9]{1,18}")
# Gambit unescapes only quotes: it misreads a backslash that is last, or is before a quote or another backslash.
_MISREAD = re.compile(r'\\(?=["\\]|\Z)|[\ud800-\udfff]')
# As the name of a player or an action, it renames what is empty and rejects the rest of these.
_NO_NAME = re.compile(r"\A\Z|\A\s|\s\Z|\s\s|[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_STATE, _STATE_COMMENT = "play", "state: "  # the format has no states, so another label goes in the comment


class _Tokens:
    def __init__(self, text: str) -> None:
        self._text = text
        self._all: list[str] = _TOKEN.findall(text)
        self._next = 0

    def peek(self) -> str:
        return self._all[self._next] if self._next < len(self._all) else ""

    def left(self) -> int:
        return len(self._all) - self._next

    def error(self, message: str, ahead: int = 0) -> InvalidGame:
        token = next(islice(_TOKEN.finditer(self._text), self._next + ahead, None), None)
        before = self._text[: token.start()] if token else self._text.rstrip()
        return InvalidGame(f"line {len((before + '.').splitlines())}: {message}")

    def unexpected(self, wanted: str, ahead: int = 0) -> InvalidGame:
        found = repr(self._all[self._next + ahead][:40]) if ahead < self.left() else "the end of the file"
        return self.error(f"expected {wanted}, but found {found}", ahead)

    def accept(self, token: str) -> bool:
        if found := self.peek() == token:
            self._next += 1
        return found

    def expect(self, token: str, purpose: str) -> None:
        if not self.accept(token):
            raise self.unexpected(f"{token} {purpose}")

    def string(self, what: str) -> str:
        if not (found := _STRING.fullmatch(self.peek())):
            raise self.error("a quote is never closed") if self.peek()[:1] == '"' else self.unexpected(what)
        self._next += 1
        return re.sub(r'\\(["\\])', r"\1", found[1])

    def names(self, what: str) -> list[str]:
        """A list in braces. Gambit lets names repeat or be empty; then each gets its number."""
        self.expect("{", f"before the {what}s")
        names = [self.string(f"the first {what}'s name in quotes")]
        while not self.accept("}"):
            names.append(self.string(f"}} or another {what}'s name in quotes"))
        return names if len(set(names)) == len(names) else [f"{name} {k}".strip() for k, name in enumerate(names, 1)]

    def whole_number(self, what: str, least: int, most: int) -> int:
        if not _WHOLE.fullmatch(token := self.peek()) or not least <= int(token) <= most:
            raise self.unexpected(f"{what} from {least} to {most:,}")
        self._next += 1
        return int(token)

    def payoffs(self, count: int) -> list[float]:
        numbers = list(map(_number, self._all[self._next : self._next + count]))
        wrong = next((index for index, number in enumerate(numbers) if not isfinite(number)), len(numbers))
        if wrong < count:
            raise self.unexpected("a payoff", wrong)
        self._next += count
        return numbers

    def expect_last(self, count: int, what: str) -> None:
        """Exactly `count` tokens must be left. This comes before any array of that size is made."""
        if (left := self.left()) != count:
            self.payoffs(left)  # a stray word is the likelier cause
            expected = f"{count:,}" if count <= 100 * MOST_ROWS else "far more"
            raise self.error(f"found {left:,} {what}, and the actions need {expected}", min(0, count - left))


def _number(token: str) -> float:
    if not (found := _NUMBER.fullmatch(token)):
        return nan
    return float(found[1]) / (float(found[2] or 1) or nan)


def read_nfg(text: str) -> Game:
    """One state, which leads to itself, and horizon 1."""
    tokens = _Tokens(text)
    if tokens.peek() == "EFG":
        raise InvalidGame("it is an extensive-form game; export it from Gambit as .nfg")
    tokens.expect("NFG", "at the start")
    tokens.expect("1", "as the version")
    if not tokens.accept("D"):
        tokens.expect("R", "after NFG 1")
    tokens.string("the title in quotes")
    players = tokens.names("player")
    tokens.expect("{", "before the actions")
    menus = [_read_menu(tokens, player) for player in players]
    tokens.expect("}", f"after the actions of the {len(players)} players")
    comment = tokens.string("a comment") if tokens.peek().startswith('"') else ""
    profiles = prod(map(len, menus))
    if tokens.accept("{"):
        payoffs = _read_outcomes(tokens, len(players), profiles)
    else:
        tokens.expect_last(profiles * len(players), "payoffs")
        payoffs = np.reshape(tokens.payoffs(profiles * len(players)), (profiles, -1))
    counts = [list(map(len, menus))]
    return Game.from_rows(
        counts,
        payoffs[_profile_of_rows(Spaces(counts))],
        np.ones((profiles, 1)),
        horizon=1,
        states=[comment.removeprefix(_STATE_COMMENT) if comment.startswith(_STATE_COMMENT) else _STATE],
        players=players,
        action_labels=[list(map(str, menu)) for menu in menus],
    )


def _read_menu(tokens: _Tokens, player: str) -> Labels:
    if tokens.peek() == "{":
        return tokens.names("action")
    return range(1, tokens.whole_number(f"{player!r} to have a list of actions or a count", 1, MOST_ROWS) + 1)


def _read_outcomes(tokens: _Tokens, players: int, profiles: int) -> np.ndarray:
    outcomes = [players * [0.0]]
    while not tokens.accept("}"):
        tokens.expect("{", "before an outcome, or } after the last")
        tokens.string("the outcome's name in quotes")
        outcomes.append(tokens.payoffs(players))
        tokens.expect("}", f"after the payoffs of the {players} players")
    tokens.expect_last(profiles, "outcome numbers")
    return np.array(outcomes)[[tokens.whole_number("an outcome", 0, len(outcomes) - 1) for _ in range(profiles)]]


def _profile_of_rows(spaces: Spaces) -> np.ndarray:
    """Where the file lists each of the game's rows."""
    actions = spaces.split_joints(np.zeros(spaces.num_rows, np.int64), np.arange(spaces.num_rows))
    return actions @ np.cumprod([1, *spaces.actions[0, :-1]])


def nfg_text(game: Game, title: str, drop: set[str], layout: str) -> str:
    """`layout` is the "outcome" version, the "payoff" version, or that with "counts" in place of actions' names."""
    if game.num_states > 1:
        raise InvalidInput(f"an .nfg file holds one state, and this game has {game.num_states:,}; use a table or .zip")
    menus = [list(map(label_text, game.spaces.menu(0, player))) for player in range(game.num_players)]
    is_named = any(menu != [str(number + 1) for number in range(len(menu))] for menu in menus)
    players, state = list(map(label_text, game.players)), label_text(game.states[0])
    unfit = [state] if _MISREAD.search(state) else []
    state = _STATE if unfit else state
    for names in (players, *menus):
        if refused := [name for name in names if _MISREAD.search(name) or _NO_NAME.search(name)]:
            unfit += refused
            names[:] = map(str, range(1, len(names) + 1))
    labels = f"the label {unfit[0]!r}, which Gambit would not read back" if unfit else None
    repeats = game.horizon != 1 and game.discount.any() and game.layers[0].transitions.nnz
    refuse_losses(
        game,
        "an .nfg file",
        drop,
        horizon="a horizon beyond one round" if repeats else None,
        labels="the actions' labels beside their counts" if layout == "counts" and is_named else labels,
    )
    if layout == "counts":
        actions = _braced(str(len(menu)) for menu in menus)
    else:
        actions = _braced(_braced(map(_quoted, menu)) for menu in menus)
    lines = [f"NFG 1 R {_quoted(_MISREAD.sub('_', title))} {_braced(map(_quoted, players))}", actions]
    if state != _STATE:
        lines.append(_quoted(_STATE_COMMENT + state))
    payoffs = [
        [np.format_float_positional(payoff, trim="-") for payoff in profile]
        for profile in game.rewards[np.argsort(_profile_of_rows(game.spaces))]
    ]
    if layout == "outcome":
        outcomes = ('{ "" ' + ", ".join(profile) + " }" for profile in payoffs)
        lines += ["", "{", *outcomes, "}", " ".join(map(str, range(1, len(payoffs) + 1)))]
    else:
        lines += ["", *map(" ".join, payoffs)]
    return "\n".join(lines) + "\n"


def _braced(items: Iterable[str]) -> str:
    return "{ " + " ".join(items) + " }"


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '\\"') + '"'
