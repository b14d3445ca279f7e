"""A DataFrame as the commands print it."""

from typing import Any

import pandas as pd

from markovgames.report.words import columns, counted, name


def frame_text(frame: pd.DataFrame, most_rows: int = 40) -> str:
    rows = [list(map(_cell, row)) for row in frame.head(most_rows).itertuples(index=False, name=None)]
    hidden = len(frame) - len(rows)
    return columns([list(map(name, frame.columns)), *rows]) + (
        f"\n... and {counted(hidden, 'more row')}" * bool(hidden)
    )


def _cell(value: Any) -> str:
    if pd.isna(value) is True:
        return "-"
    return f"{value:.6g}" if isinstance(value, float) else name(value)
