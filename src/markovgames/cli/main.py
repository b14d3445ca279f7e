"""The `markovgames` command. Commands import the library only when they run, so that `--help` is quick."""

import gc
import os
import sys
from typing import Annotated

import typer

import markovgames as mg
from markovgames.cli.certify import certify
from markovgames.cli.info import info
from markovgames.cli.solve import solve
from markovgames.cli.terminal import printable
from markovgames.errors import InvalidInput, NotConverged

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (solve, certify, info):
    app.command()(command)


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


def main() -> None:
    """Exit with 0 on success, 1 if an answer could not be proved, 2 on a user's error and 130 on Ctrl-C."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Importing makes many lasting objects; scanning them, now and at exit, would be a quarter of a small solve.
    gc.set_threshold(200_000)
    try:
        app(prog_name="markovgames")
    except NotConverged as error:
        _fail(str(error), 1)
    except (InvalidInput, MemoryError) as error:
        _fail(str(error) or "out of memory", 2)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)
    except SystemExit as leaving:
        if leaving.code == 130:
            print("interrupted", file=sys.stderr, flush=True)
            os._exit(130)  # a normal exit would wait for threads that are inside a kernel or the compiler
        raise
    finally:
        gc.freeze()


def _fail(message: str, status: int) -> None:
    print("error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    sys.exit(status)
