"""The files and installed packages that a user's agent or simulator uses while it runs, which no digest can see."""

import hashlib
import os
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from markovgames.runtime.digests import digest, is_users_place

_PACKAGE = "package:"  # begins an input that is not a path
_CODE = (".py", ".pyc", ".nbc", ".nbi", ".nbk")
_SYSTEM = ("/dev/", "/proc/", "/sys/")

_watches: list[None] = []  # one for each run in progress
_files: set[str] = set()  # of all runs in this process, since one may keep what it read for the next


@contextmanager
def watch_inputs() -> Iterator[list[str]]:
    """When the block ends, the list holds the inputs that it may have used."""
    _start_listening()
    inputs: list[str] = []
    _watches.append(None)
    try:
        yield inputs
    finally:
        _watches.pop()
    providers = _providers()
    packages = {name for module in list(sys.modules) for name in providers.get(module, ()) if name != "markovgames"}
    inputs += sorted([*filter(is_users_place, list(_files)), *(_PACKAGE + name for name in packages)])


_providers = cache(metadata.packages_distributions)


@cache
def _start_listening() -> None:
    def listen(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _watches and not isinstance(arguments[0], int):
            path, is_output = os.fsdecode(arguments[0]), arguments[2] & (os.O_WRONLY | os.O_CREAT)
            if not (is_output or path.endswith(_CODE) or path.startswith(_SYSTEM)):
                _files.add(path)

    sys.addaudithook(listen)


class Stamps:
    """Digests of inputs as they were when the sweep began."""

    def __init__(self) -> None:
        self._began = time.time()
        self._of_file, self._of_package = cache(_stamp_file), cache(_stamp_package)

    def __getitem__(self, name: str) -> str | None:
        """None for an input that is not there. A file that was edited since matches nothing."""
        with suppress(OSError, metadata.PackageNotFoundError):
            if name.startswith(_PACKAGE):
                return self._of_package(name.removeprefix(_PACKAGE))
            if (path := Path(name)).is_file():
                is_edited = self._began < path.stat().st_mtime <= time.time()
                return secrets.token_hex(16) if is_edited else self._of_file(path)
        return None


def _stamp_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stamp_package(name: str) -> str:
    """The installer's list of files and their hashes shows a change even if the version stays."""
    package = metadata.distribution(name)
    lines = (package.read_text("RECORD") or "").splitlines()
    own = [line for line in lines if "=" in line and not line.startswith("..") and ".dist-info/" not in line]
    return digest([package.version, sorted(own)])
