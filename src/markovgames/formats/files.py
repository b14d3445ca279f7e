"""`load` and `save`: which reader or writer a file needs. Tables import pandas, so they are imported late."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from markovgames.errors import InvalidGame, InvalidInput, InvalidPolicy, TooLarge, require_choice
from markovgames.formats.archive.game import read_game, write_game
from markovgames.formats.archive.policy import read_policy, write_policy
from markovgames.formats.atomic import replacing, require_folder
from markovgames.formats.nfg import nfg_text, read_nfg
from markovgames.formats.omissions import check_drop
from markovgames.formats.text import read_text
from markovgames.model.game import Game
from markovgames.model.policy.policy import HasSpaces, Policy, spaces_of
from markovgames.model.spaces import Spaces
from markovgames.runtime.extras import require_extra

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

    from markovgames.formats.tables.panel import Panel
    from markovgames.formats.tables.table import Header, Table

_TABLES = (".csv", ".tsv", ".xlsx", ".dta")
_UNREADABLE = (".xls", ".xlsm", ".xlsb", ".ods", ".numbers", ".json", ".parquet", ".gz", ".efg")
# Endings that promise no other format, as in "run_0.9", and so may hold our own.
_NEUTRAL = re.compile(r"|\.game|\.policy|\.[0-9]+")
_GAME_LAYOUTS, _NFG_LAYOUTS = ("to_state", "phi", "sgamesolver"), ("payoff", "outcome", "counts")


def load(
    path: str | PathLike[str] | pd.DataFrame,
    *,
    discount: ArrayLike | None = None,
    horizon: int | None = None,
    objective: str | None = None,
    terminating: bool = False,
    reward: str | None = None,
) -> Game | Any:  # not `Game | Industry`, which every caller with a game would have to narrow
    """Read a game, or a saved `Industry`.

    Parameters
    ----------
    path : str, path-like or pandas.DataFrame
        A game table (CSV, TSV, .xlsx, .dta or a DataFrame), a Gambit .nfg file, a .umb model or a saved game.
    discount : float or array_like, shape (players,), optional
        Replaces the file's.
    horizon : int, optional
        Replaces the file's.
    objective : {"total", "average"}, optional
        Replaces the file's. The average drops the file's discount and horizon.
    terminating : bool
        Whether probability missing from a table's row ends the game, rather than being an error.
    reward : str, optional
        Which rewards of a .umb model the first player maximises, if the model has several.

    Returns
    -------
    Game or Industry

    Raises
    ------
    InvalidGame
        If the file does not describe a game. The message names the line and column.
    """
    with _opened(path) as source:
        is_umb = isinstance(source, BufferedReader) and _suffix(source) == ".umb"
        if reward is not None and not is_umb:
            raise InvalidInput("only a .umb model has named rewards; leave reward out")
        if is_umb:
            from markovgames.formats.umb.read import read_umb

            with _blamed_on(source, InvalidGame):
                game = read_umb(source).game(reward)
        elif _is_saved(source):
            game = read_game(source.name)
        elif _is_nfg(source):
            with _blamed_on(source, InvalidGame):
                game = read_nfg(read_text(source))
        else:
            from markovgames.formats.tables.read_game import GAME_HEADER, game_from_table

            with _blamed_on(source, InvalidGame):
                table = _read_table(source, GAME_HEADER)
                given = 1.0 if objective == "average" and discount is None else discount
                game = game_from_table(table, discount=given, horizon=horizon, terminating=terminating)
    changes: Any = {"discount": discount, "horizon": horizon, "objective": objective}
    changes = {name: value for name, value in changes.items() if value is not None}
    return game.replace(**changes) if changes else game


def load_policy(path: str | PathLike[str] | pd.DataFrame, game: HasSpaces | Spaces | None = None) -> Policy:
    """Read a policy, and check that it fits `game`.

    Parameters
    ----------
    path : str, path-like or pandas.DataFrame
        A policy table (CSV, TSV, .xlsx, .dta or a DataFrame) or a saved policy.
    game : Game, Industry, Simulator or Spaces, optional
        What the policy is for. A table needs it.

    Raises
    ------
    InvalidPolicy
        If the file does not describe a policy for this game.
    """
    if _is_industrial(game):
        return _load_industry_policy(path, game)
    with _opened(path) as source:
        if _is_saved(source):
            return read_policy(source.name, None if game is None else spaces_of(game))
        from markovgames.formats.tables.policy import POLICY_HEADER, policy_from_table

        with _blamed_on(source, InvalidPolicy):
            if game is None:
                raise InvalidPolicy("a policy table needs its game: call load_policy(path, game)")
            horizon, made_steps = getattr(game, "horizon", None), getattr(source, "attrs", {}).get("num_steps")
            return policy_from_table(_read_table(source, POLICY_HEADER), spaces_of(game), horizon, made_steps)


def load_panel(
    path: str | PathLike[str] | pd.DataFrame, spaces: Spaces, weights: str | None, cluster: str | None
) -> Panel:
    """The lines of a table like `simulate`'s. `weights` and `cluster` name other columns to read."""
    from markovgames.formats.tables.panel import needed_columns, panel_from_table, panel_header

    with _opened(needed_columns(path, spaces, weights, cluster)) as source, _blamed_on(source, InvalidInput):
        return panel_from_table(_read_table(source, panel_header(spaces)), spaces, weights, cluster)


def _is_industrial(thing: object) -> bool:
    """Whether it is an `Industry` or a policy of one, found out without importing either."""
    return hasattr(thing, "structures")


def _load_industry_policy(path: str | PathLike[str] | pd.DataFrame, industry: Any) -> Any:
    from markovgames.formats.archive.industry import load_industry_policy
    from markovgames.formats.tables.industry import INDUSTRY_HEADER, industry_policy_from_table

    with _opened(path) as source:
        if _is_saved(source):
            return load_industry_policy(source.name, industry)
        with _blamed_on(source, InvalidPolicy):
            return industry_policy_from_table(_read_table(source, INDUSTRY_HEADER), industry)


def _save_industrial(thing: Any, path: str | PathLike[str], suffix: str, options: object) -> None:
    from markovgames.formats.archive import industry

    is_policy = hasattr(thing, "stay")
    if options:
        raise InvalidInput("layout and drop do not apply to an industry or its policy; leave them out")
    if suffix not in (*_TABLES, ".nfg"):
        (industry.write_industry_policy if is_policy else industry.write_industry)(thing, path)
    elif is_policy:
        save_results(thing.to_frame(), path)
    else:
        raise InvalidInput(f"{path}: an industry has no table of joint actions; save it as .zip, or see its to_game")


def save_game(game: Any, path: str | PathLike[str], *, drop: Iterable[str] = (), layout: str | None = None) -> None:
    """`game` is a `Game` or an `Industry`."""
    suffix, dropped = check_destination(path, "game"), check_drop(drop)
    if _is_industrial(game):
        return _save_industrial(game, path, suffix, layout or dropped)
    if suffix == ".tsv" and layout == "sgamesolver":
        raise InvalidInput("sgamesolver does not read .tsv files; use .csv, .xlsx or .dta")
    if suffix in _TABLES:
        from markovgames.formats.tables.kinds import BY_SUFFIX
        from markovgames.formats.tables.write_game import game_frame

        frame = game_frame(game, BY_SUFFIX[suffix], dropped, _layout(layout, _GAME_LAYOUTS))
        with replacing(path) as file:
            BY_SUFFIX[suffix].write(frame, file)
    elif suffix == ".umb":
        from markovgames.formats.umb.write import write_umb

        _layout(layout, ())
        write_umb(game, path, dropped)
    elif suffix == ".nfg":
        text = nfg_text(game, Path(path).stem, dropped, _layout(layout, _NFG_LAYOUTS) or "payoff")
        with replacing(path) as file:
            file.write(text.encode())
    else:
        _layout(layout, ())
        write_game(game, path)


def game_to_frame(game: Game, *, drop: Iterable[str] = (), layout: str | None = None) -> pd.DataFrame:
    from markovgames.formats.tables.kinds import DATAFRAME
    from markovgames.formats.tables.write_game import game_frame

    return game_frame(game, DATAFRAME, check_drop(drop), _layout(layout, _GAME_LAYOUTS) or "to_state")


def save_policy(policy: Any, path: str | PathLike[str], *, layout: str | None = None) -> None:
    """`policy` is a `Policy`, a `HistoryPolicy`, an `Automaton` or an `IndustryPolicy`."""
    if _is_industrial(policy):
        return _save_industrial(policy, path, check_destination(path), layout)
    if (suffix := check_destination(path)) not in _TABLES:
        _layout(layout, ())
        write_policy(policy, path)
        return
    if not isinstance(policy, Policy):
        raise InvalidInput("a table cannot hold a policy that depends on the history; save it as .zip")
    from markovgames.formats.tables.kinds import BY_SUFFIX
    from markovgames.formats.tables.policy import policy_frame

    frame = policy_frame(policy, BY_SUFFIX[suffix], _layout(layout, ("joint", "marginal")))
    with replacing(path) as file:
        BY_SUFFIX[suffix].write(frame, file)


def check_results_destination(path: str | PathLike[str]) -> str:
    """The suffix of a file for a table of results, unless it cannot be written."""
    if Path(path).suffix.lower() not in _TABLES:
        raise InvalidInput(f"{path}: a table's name must end in one of {', '.join(_TABLES)}")
    return check_destination(path)


def save_results(frame: pd.DataFrame, path: str | PathLike[str]) -> None:
    """Write a table that people read and `load` does not, such as a panel or a sweep."""
    from markovgames.formats.tables.kinds import BY_SUFFIX

    kind = BY_SUFFIX[check_results_destination(path)]
    with replacing(path) as file:
        kind.write(kind.spell_all(frame), file)


def check_destination(path: str | PathLike[str], kind: str = "policy") -> str:
    """The suffix, unless it promises a format that we cannot write or the folder is not there."""
    path = Path(path).expanduser()
    suffix, known = path.suffix.lower(), [".zip", *_TABLES, *([".nfg", ".umb"] if kind == "game" else [])]
    if suffix not in known and not _NEUTRAL.fullmatch(suffix):
        raise InvalidInput(f"{path}: a {kind} cannot be saved as {path.suffix}; use one of {', '.join(known)}")
    require_folder(path)
    if suffix == ".xlsx":
        require_extra("openpyxl", "excel")
    return suffix


def _layout(layout: str | None, choices: Collection[str]) -> str | None:
    if layout is not None:
        if not choices:
            raise InvalidInput(f"layout {layout!r} is for tables and .nfg files, not for .zip or .umb")
        require_choice("this format's layout", layout, choices)
    return layout


@contextmanager
def _opened(source: Any) -> Iterator[Any]:
    """A path's file, opened once so that pipes work; anything else as it is."""
    if isinstance(source, str | PathLike):
        with Path(source).expanduser().open("rb") as file:
            yield file
    else:
        yield source


@contextmanager
def _blamed_on(source: Any, error: type[InvalidInput]) -> Iterator[None]:
    try:
        yield
    except TooLarge:
        raise
    except InvalidInput as cause:
        prefix = f"{source.name}: " if isinstance(source, BufferedReader) else ""
        raise error(*(prefix + fault for fault in cause.faults)) from None


def _suffix(file: BufferedReader) -> str:
    return Path(file.name).suffix.lower()


def _is_saved(source: Any) -> bool:
    if not isinstance(source, BufferedReader) or _suffix(source) in (".xlsx", *_UNREADABLE):
        return False
    return _suffix(source) == ".zip" or source.peek(4).startswith(b"PK\x03\x04")


def _is_nfg(source: Any) -> bool:
    return isinstance(source, BufferedReader) and (
        _suffix(source) in (".nfg", ".efg") or source.peek(6).startswith(b"NFG 1 ")
    )


def _read_table(source: Any, header: Header) -> Table:
    from markovgames.formats.tables.dataframes import read_frame
    from markovgames.formats.tables.kinds import BY_SUFFIX, CSV

    if not isinstance(source, BufferedReader):
        return read_frame(source, header)
    if _suffix(source) in _UNREADABLE:
        raise InvalidInput(f"{_suffix(source)} files cannot be read; save the table as one of {', '.join(_TABLES)}")
    return BY_SUFFIX.get(_suffix(source), CSV).read(source, header)
