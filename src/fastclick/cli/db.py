"""`fastclick db`: the private PostgreSQL."""

import os

import typer

from fastclick.errors import DatabaseError
lazy from fastclick.postgres.private import PrivateServer

db = typer.Typer(help="Start, stop and query the private PostgreSQL.", no_args_is_help=True, rich_markup_mode=None)


@db.command()
def start() -> None:
    """Start it, creating it the first time, and print its DSN."""
    print(PrivateServer().start())


@db.command()
def stop() -> None:
    """Stop it. Its data stays."""
    PrivateServer().stop()


@db.command()
def status() -> None:
    """Say whether it is running. Exits with 1 if not."""
    server = PrivateServer()
    if not server.running:
        print(f"stopped: PostgreSQL {server.version} in {server.folder}" if server.version else "not created")
        raise typer.Exit(1)
    print(f"running: PostgreSQL {server.version} at {server.dsn}")


@db.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def psql(context: typer.Context) -> None:
    """Start it if need be, and run psql on it with the arguments that follow."""
    server = PrivateServer()
    dsn = server.start()
    program = str(server.binaries / "psql")
    try:
        os.execv(program, [program, "--dbname", dsn, *context.args])
    except OSError as error:
        raise DatabaseError(f"cannot run {program}: {error.strerror}") from error
