"""What routes ask to be given."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Depends, Request

from fastclick.postgres.connection import Connection
from fastclick.web import store
from fastclick.web.settings import Settings


def _settings(request: Request) -> Settings:
    settings: Settings = request.app.state.settings
    return settings


Given = Annotated[Settings, Depends(_settings)]


def _database(settings: Given) -> Iterator[Connection]:
    with store.session(settings.dsn) as connection:
        yield connection


# It commits before the response is sent.
Database = Annotated[Connection, Depends(_database, scope="function")]
