"""The text of a file."""

import os
from typing import BinaryIO

import charset_normalizer

from markovgames.errors import InvalidInput
from markovgames.runtime.memory import require_memory


def read_text(file: BinaryIO) -> str:
    require_memory(10 * os.fstat(file.fileno()).st_size, "reading this file", "use arrays, and save them as .zip")
    readings = charset_normalizer.from_bytes(
        file.read(), cp_isolation=["ascii", "utf_8", "utf_16", "cp1252"], threshold=10
    )
    if not readings:
        raise InvalidInput("it is not text in UTF-8, UTF-16 or Windows-1252")
    return str(min(readings, key=lambda reading: reading.encoding == "cp1252"))  # almost any bytes pass for that
