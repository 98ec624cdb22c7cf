"""The `fastclick` command. This is the one place that turns errors into exit codes."""

import atexit
import gc
import importlib
import os
import signal
import sys

import typer

from fastclick.errors import FastclickError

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


def build_app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in [name for name in COMMANDS if [name] == arguments[:1]] or COMMANDS:
        command = getattr(importlib.import_module(f"fastclick.cli.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"fastclick {version('fastclick')}")
        raise typer.Exit


def _root(version: bool = typer.Option(False, "--version", callback=_show_version, help="Print the version.")) -> None:
    """Load click and access logs into PostgreSQL: fast, exactly once, at constant memory."""


def main() -> None:
    # We do no linear algebra, and numpy's thread pool costs start-up time and memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator keeps what it frees, which adds tens of megabytes to the peak.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Imports make some hundred thousand objects that all stay, and the collector would walk them again and again.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        build_app(sys.argv[1:])(prog_name="fastclick")
    except FastclickError as error:
        from fastclick.cli.display import say

        say(f"error: {error}")
        sys.exit(error.exit_code)
