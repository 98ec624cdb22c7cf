"""The `fastclick` command. This is the one place that turns errors into exit codes."""

import atexit
import ctypes
import functools
import gc
import importlib
import os
import select
import sys
from collections.abc import Callable
lazy from importlib.metadata import version

import typer

from fastclick import signals
from fastclick.errors import FastclickError
lazy from fastclick.cli.display import say

# Each is a module here, with a function or a Typer group of the same name.
COMMANDS = [
    "load",
    "watch",
    "convert",
    "inspect",
    "job",
    "status",
    "rejects",
    "forget",
    "rebuild",
    "prune",
    "query",
    "serve",
    "demo",
    "generate",
    "db",
]
_M_ARENA_MAX = -8


def build_app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in [name for name in COMMANDS if [name] == arguments[:1]] or COMMANDS:
        command = getattr(importlib.import_module(f"fastclick.cli.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(_guarded(command))
    return app


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Takes interruptions and failed writes before Typer does, which has exit codes of its own for them."""

    @functools.wraps(command)
    def run(**given: object) -> None:
        try:
            command(**given)
        except KeyboardInterrupt:
            raise FastclickError("interrupted") from None
        except OSError as error:
            _fail_unless_reader_left(error)
        finally:
            _flush()

    return run


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError as error:
            # Else Python would try again as it exits, and exit with 120.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            if not isinstance(error, BrokenPipeError):
                raise FastclickError(f"cannot write the output: {error.strerror}") from None


def _fail_unless_reader_left(error: OSError) -> None:
    """A reader that has seen enough, as `head` does, is no error. Any other broken pipe is."""
    stdout = select.poll()
    stdout.register(1, select.POLLHUP)
    if not (isinstance(error, BrokenPipeError) and stdout.poll(0)):
        raise FastclickError(": ".join(map(str, filter(None, (error.filename, error.strerror or error))))) from None


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"fastclick {version('fastclick')}")
        raise typer.Exit


def _root(version: bool = typer.Option(False, "--version", callback=_show_version, help="Print the version.")) -> None:
    """Load click and access logs into PostgreSQL: fast, exactly once, at constant memory."""


def _share_one_heap() -> None:
    """glibc gives each thread a heap, and what one has freed is of no use to the others: 5 to 10 MB of the peak."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 1)


def main() -> None:
    # We do no linear algebra, and numpy's thread pool costs start-up time and memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator keeps what it frees, which adds tens of megabytes to the peak.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    _share_one_heap()
    # Imports make some hundred thousand objects that all stay, and the collector would walk them again and again.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        with signals.as_interruptions():
            build_app(sys.argv[1:])(prog_name="fastclick")
    except FastclickError as error:
        say(f"error: {error}")
        sys.exit(error.exit_code)
    except KeyboardInterrupt:  # while the command was being imported
        sys.exit("error: interrupted")
