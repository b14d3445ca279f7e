"""Writing a file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import BinaryIO

_unfinished: set[Path] = set()
_exiting = threading.Event()
_ENDING_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


def require_folder(path: Path) -> None:
    if not (folder := path.expanduser().parent).is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {folder}")


def discard_unfinished() -> None:
    """For a process that is about to exit while another thread is still writing."""
    _exiting.set()
    for temporary in list(_unfinished):
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def discarding_on_termination() -> Iterator[None]:
    """In the block, a signal that would end the process at once first removes the unfinished files of all threads.

    A program's own handler is left alone, and only the main thread may set one.
    """
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _ENDING_SIGNALS if is_main and signal.getsignal(number) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, _discard_and_end)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _discard_and_end(number: int, _: FrameType | None) -> None:
    discard_unfinished()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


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
        with discarding_on_termination():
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
