"""Writing a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_unfinished: set[Path] = set()
_exiting = threading.Event()


def discard_unfinished() -> None:
    """For a process that is about to exit while another thread is still writing."""
    _exiting.set()
    for temporary in list(_unfinished):
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` if the block ends without an error."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {os.fspath(path)}: it is not a regular file")
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
    _unfinished.add(temporary)
    if _exiting.is_set():
        raise KeyboardInterrupt
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        if temporary.exists():
            temporary.unlink()
        _unfinished.discard(temporary)
