"""Our own container: a zip of `.npy` arrays with a JSON header. Nothing in it is ever unpickled or evaluated."""

import json
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from typing import Any

import numpy as np
from numpy.lib import format as npy

from markovgames.errors import InvalidInput, TooLarge
from markovgames.formats.atomic import replacing
from markovgames.model.labels import ActionLabels, Labels, plain_label
from markovgames.model.runs import frozen
from markovgames.model.spaces import Spaces
from markovgames.runtime.memory import require_memory

FORMAT_VERSION = 1
_HEADER = "header.json"
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    RuntimeError,
    OverflowError,
    OSError,
)


def write_archive(
    path: str | PathLike[str],
    kind: str,
    spaces: Spaces | None,
    header: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
) -> None:
    """Entries carry no date, so equal contents give equal files."""
    labels = {}
    if spaces is not None:
        menus, menu_of = spaces.action_labels
        labels = {
            "states": write_labels(spaces.states),
            "players": write_labels(spaces.players),
            "menus": [write_labels(menu) for menu in menus],
        }
        arrays = {"actions": spaces.actions, "menu_of": menu_of.astype(np.int32), **arrays}
    text = json.dumps({"format": "markovgames", "version": FORMAT_VERSION, "kind": kind, **labels, **header})
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                npy.write_array(entry, np.asarray(array, order="C"), version=(1, 0), allow_pickle=False)


class Archive:
    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file
        unpacked = sum(entry.file_size for entry in file.infolist()) + 20 * file.getinfo(_HEADER).file_size
        require_memory(1.5 * unpacked, f"unpacking {file.filename}", "it is too large for this machine, or damaged")
        self.header: dict[str, Any] = json.loads(file.read(_HEADER))

    def has(self, name: str) -> bool:
        return f"{name}.npy" in self._file.namelist()

    def array(self, name: str, dtype: type, ndim: int | None = 1) -> np.ndarray:
        entry = self._file.getinfo(f"{name}.npy")
        with self._file.open(entry) as stream:
            npy.read_magic(stream)
            shape, _, stored = npy.read_array_header_1_0(stream)
            if (
                stored.newbyteorder("=") != dtype
                or ndim not in (None, len(shape))
                or stream.tell() + math.prod(shape) * stored.itemsize != entry.file_size
            ):
                raise ValueError(f"{entry.filename} has the wrong type or size")
            stream.seek(0)
            return np.asarray(npy.read_array(stream, allow_pickle=False), dtype, order="C")

    def indices(self, name: str, dtype: type, stop: int, ndim: int = 1) -> np.ndarray:
        """An array whose entries must lie in range(stop), since kernels do not check them."""
        array = self.array(name, dtype, ndim)
        if array.size and not 0 <= array.min() <= array.max() < stop:
            raise ValueError(f"{name}.npy points outside the data")
        return array

    def starts(self, name: str, entries: int) -> np.ndarray:
        """The starts of runs that cover `entries` entries."""
        starts = self.array(name, np.int64)
        if starts[0] != 0 or starts[-1] != entries or (starts[1:] < starts[:-1]).any():
            raise ValueError(f"{name}.npy does not fit the data")
        return starts

    def spaces(self) -> Spaces:
        actions = self.array("actions", np.int32, 2)
        menus = tuple(map(read_labels, self.header["menus"]))
        menu_of = self.indices("menu_of", np.int32, len(menus), 2).reshape(actions.shape)
        states, players = read_labels(self.header["states"]), read_labels(self.header["players"])
        return Spaces(actions, states=states, players=players, action_labels=ActionLabels(menus, frozen(menu_of)))


@contextmanager
def read_archive(path: str | PathLike[str], kinds: tuple[str, ...], error: type[InvalidInput]) -> Iterator[Archive]:
    """Open a file of one of `kinds`. Whatever goes wrong in the block is reported as `error`, with the file's name."""
    with open(path, "rb") as stream:  # noqa: PTH123 (a missing file stays an OSError)
        try:
            with zipfile.ZipFile(stream) as file:
                archive = Archive(file)
                if (version := archive.header["version"]) > FORMAT_VERSION:
                    raise error(
                        f"it has format version {version}, and this release reads up to {FORMAT_VERSION}; "
                        "upgrade markovgames"
                    )
                if (kind := archive.header["kind"]) not in kinds:
                    raise error(f"it holds {'an' if kind == 'industry' else 'a'} {kind}, not a {kinds[0]}")
                yield archive
        except TooLarge:
            raise
        except InvalidInput as cause:
            raise error(*(f"{path}: {fault}" for fault in cause.faults)) from None
        except _DAMAGE as cause:
            raise error(f"{path} is truncated or damaged, or is not a saved {kinds[0]} ({cause})") from None


def write_labels(labels: Labels) -> int | list[Any]:
    return len(labels) if labels == range(len(labels)) else [plain_label(label) for label in labels]


def read_labels(stored: int | list[Any]) -> Labels:
    return range(stored) if isinstance(stored, int) else tuple(map(plain_label, stored))
