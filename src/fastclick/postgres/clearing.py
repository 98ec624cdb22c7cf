"""Empties a window of one table for `rebuild`, leaving the rows that were loaded with other --set values."""

import json
from collections.abc import Sequence
from datetime import datetime, time

from fastclick.errors import UsageError
from fastclick.formats import field_key
from fastclick.postgres import feeds, privileges
from fastclick.postgres.connection import Connection, literal, one, quote
from fastclick.postgres.destination import Destination
from fastclick.postgres.feeds import StoredFeed
from fastclick.postgres.targets import Target
from fastclick.postgres.windows import Clock


class Clearing:
    """Made inside the transaction: from then on no other run can write to the table."""

    def __init__(
        self,
        connection: Connection,
        destination: Destination,
        target: Target,
        settings: str,
        start: datetime,
        end: datetime,
    ) -> None:
        output = destination.output
        clock = Clock.of(output)
        if clock is None:
            raise UsageError(f"{output.table} has no time to cut by: the job's `time` must name its columns")
        self.target = target
        self.clock = clock
        self.readings = clock.reading(start), clock.reading(end)
        self._minutes = clock.utc_minute(self.readings[0]), clock.utc_minute(self.readings[1])
        self._columns = {field_key(column.name): quote(column.name) for column in output.columns}
        self._conditions = [clock.window(start, end)]
        privileges.require(connection, [("SELECT", "TABLE", target.name), ("DELETE", "TABLE", target.name)])
        connection.execute(f"LOCK TABLE {target.name} IN SHARE ROW EXCLUSIVE MODE")
        folded = one(connection, "SELECT folded_before FROM fastclick.targets WHERE id = %s", [target.id])
        for moment in map(clock.local, (start, end)):
            if folded and moment < folded and moment.time() != time():
                raise UsageError(f"{output.table} has been folded into days there: rebuild whole days")
        self._settings = self._stored(settings)
        self._conditions.append(self._equal(self._settings))

    def find_feeds(self, connection: Connection) -> list[StoredFeed]:
        """The sources whose rows `clear` deletes. Those of other --set values count if no column tells them apart."""
        needed = []
        for feed in feeds.find(connection, self.target.id, self._minutes):
            theirs = self._stored(feed.settings)
            if theirs == self._settings:
                needed.append(feed)
            elif theirs.keys() - self._settings.keys():
                self._conditions.append(f"({self._equal(theirs)}) IS NOT TRUE")
        return needed

    def clear(self, connection: Connection, fed_by: Sequence[StoredFeed]) -> int:
        feeds.clear(connection, [feed.id for feed in fed_by], self._minutes)
        conditions = " AND ".join(dict.fromkeys(self._conditions))
        return connection.execute(f"DELETE FROM {self.target.name} WHERE {conditions}").rowcount

    def _stored(self, settings: str) -> dict[str, str]:
        """The --set values that have a column of their name."""
        return {self._columns[name]: value for name, value in json.loads(settings).items() if name in self._columns}

    def _equal(self, values: dict[str, str]) -> str:
        return " AND ".join(f"{column} = {literal(value)}" for column, value in values.items()) or "true"
