"""Refusing work that cannot fit in memory."""

from contextlib import suppress
from pathlib import Path

from markovgames.errors import TooLarge

# Asking the system costs more than a small solve does.
_ALWAYS_FITS = 64 << 20


def free_memory() -> int:
    """The bytes that this process can still take, under the machine's, its container's and its own limit."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available]
    with suppress(OSError, ValueError):  # no control group, or one without a limit
        free.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) - used.rss)
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free.append(limit - used.vms)
    return max(0, min(free))


def require_memory(num_bytes: float, what: str, advice: str) -> None:
    """Raise `TooLarge` unless `num_bytes` more are free."""
    if num_bytes > _ALWAYS_FITS and num_bytes > (free := free_memory()):
        raise TooLarge(f"{what} needs {format_bytes(num_bytes)} but {format_bytes(free)} is free; {advice}")


def format_bytes(num_bytes: float) -> str:
    from rich.filesize import decimal

    return decimal(int(num_bytes))
