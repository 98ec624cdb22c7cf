"""`fastclick db`: the private PostgreSQL. Its module is imported late, to keep `--help` quick."""

import os
from typing import TYPE_CHECKING

import typer

from fastclick.errors import DatabaseError

if TYPE_CHECKING:
    from fastclick.postgres.private import PrivateServer

db = typer.Typer(help="Start, stop and query the private PostgreSQL.", no_args_is_help=True, rich_markup_mode=None)


def _server() -> PrivateServer:
    from fastclick.postgres.private import PrivateServer

    return PrivateServer()


@db.command()
def start() -> None:
    """Start it, creating it the first time, and print its DSN."""
    print(_server().start())


@db.command()
def stop() -> None:
    """Stop it. Its data stays."""
    _server().stop()


@db.command()
def status() -> None:
    """Say whether it is running. Exits with 1 if not."""
    server = _server()
    if not server.running:
        print(f"stopped: PostgreSQL {server.version} in {server.folder}" if server.version else "not created")
        raise typer.Exit(1)
    print(f"running: PostgreSQL {server.version} at {server.dsn}")


@db.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def psql(context: typer.Context) -> None:
    """Start it if need be, and run psql on it with the arguments that follow."""
    server = _server()
    dsn = server.start()
    program = str(server.binaries / "psql")
    try:
        os.execv(program, [program, "--dbname", dsn, *context.args])
    except OSError as error:
        raise DatabaseError(f"cannot run {program}: {error.strerror}") from error
