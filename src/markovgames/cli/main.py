"""The `markovgames` command. Commands import the library only when they run, so that `--help` is quick."""

import gc
import os
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

import markovgames as mg
from markovgames.cli import commands
from markovgames.errors import InvalidInput, MissingExtra, NotConverged
from markovgames.formats.atomic import discard_unfinished, discarding_on_termination
from markovgames.model.escapes import printable

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for module in pkgutil.iter_modules(commands.__path__):
    app.command()(getattr(import_module(f"{commands.__name__}.{module.name}"), module.name))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"markovgames {mg.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Compute, learn and certify equilibria of finite stochastic games."""


def run(arguments: list[str]) -> int:
    """Returns 0 on success, 1 if an answer could not be proved, 2 on a user's error and 130 on Ctrl-C."""
    try:
        app(arguments, prog_name="markovgames")
    except NotConverged as error:
        return _fail(str(error), 1)
    except (InvalidInput, MissingExtra, MemoryError) as error:
        return _fail(str(error) or "out of memory", 2)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)
    except SystemExit as leaving:
        return int(leaving.code or 0)
    return 0


def _fail(message: str, status: int) -> int:
    print("error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return status


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Importing makes many lasting objects; scanning them, now and at exit, would be a third of a small solve.
    gc.set_threshold(200_000)
    # A worker that keeps letting go of the GIL for small writes would otherwise keep Ctrl-C waiting for it.
    sys.setswitchinterval(2e-4)
    with discarding_on_termination():  # commands save from another thread, which cannot ask for this itself
        status = run(sys.argv[1:])
    if status == 130:
        discard_unfinished()
        print("interrupted", file=sys.stderr, flush=True)
        os._exit(status)  # a normal exit would wait for threads that are inside a kernel or the compiler
    gc.freeze()
    sys.exit(status)
