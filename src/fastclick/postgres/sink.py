"""A job's outputs, made ready for loading: tables, privileges and history."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fastclick.errors import DatabaseError
from fastclick.options import Period
from fastclick.plan import Spelling
from fastclick.postgres import partitioning, postbacks, privileges, targets
from fastclick.postgres.connection import Connection, ServerError, is_direct
from fastclick.postgres.create import ensure_table
from fastclick.postgres.destination import Destination
from fastclick.postgres.key_filter import KeyFilter
from fastclick.postgres.partitions import Partitions
from fastclick.postgres.routing import find_lanes
from fastclick.postgres.screen import Screen
from fastclick.postgres.targets import Target
from fastclick.tables import Output, Rows

# After the server has refused a row, this many spans are screened.
SPANS_SCREENED = 64


@dataclass
class Hints:
    """What is known of one output's stored keys, and which questions about them have lately been of no use."""

    streak: int = 0  # times in a row that no stored key lay within a span's range; below zero, that some did
    spans_without_range: int = 0
    spans_without_keys: int = 0
    key_filter: KeyFilter | None = None


class Sink:
    """Shared by the workers. What they learn about the data (the public counters) only ever steers speed."""

    def __init__(
        self,
        connection: Connection,
        outputs: Sequence[Output],
        spelling: Spelling,
        keep_raw: bool,
        late: bool,
        period: Period | None,
        notes: dict[str, None],
    ) -> None:
        """`late`: the records are retried rejects, which stored rows may have overtaken. `notes` are added to."""
        self.keep_raw = keep_raw
        self.direct = is_direct(connection)
        self.partitions: dict[str, Partitions] = {}
        relations = {}
        for table in dict.fromkeys(output.table for output in outputs):
            own, planned = [each for each in outputs if each.table == table], partitioning.plan(outputs, table, period)
            relation = relations[table] = ensure_table(connection, own, spelling, planned)
            if how := partitioning.in_force(relation, planned):
                self.partitions[relation.name] = Partitions(connection, relation, how, notes)
                if how.widened and any(output.on_missing == "insert" for output in own):
                    notes[partitioning.key_note(relation)] = None
        self.destinations = [
            Destination(
                connection, *partitioning.with_stored_key(output, relations[output.table]), spelling, place, late
            )
            for place, output in enumerate(outputs)
        ]
        needs = [need for destination in self.destinations for need in destination.privileges()]
        privileges.require(connection, [*needs, privileges.on_database(connection, "TEMPORARY")])
        self.lanes = find_lanes(self.destinations)
        # Otherwise the client cannot tell which rows collide, and one connection must stage everything.
        self.routable = all(lane.routable for lane in self.lanes) and all(
            field.exact for destination in self.destinations for field in destination.key
        )
        self.targets: dict[str, Target] = {}
        self.judge(connection)
        for destination in self.destinations:
            targets.note_load(connection, self.targets[destination.relation.name], destination.output.mode == "sum")
        postbacks.drop_needless(connection, self.destinations)

        self.may_guess = True
        self.has_begun = False
        self.hints = [Hints() for _ in outputs]
        self.good_records = 0 if self.routable else 1 << 30
        self.has_written = False
        self.spans_to_screen = 0
        self.screen: Screen | None = None

    def judge(self, connection: Connection) -> bool:
        """Checks the tables' history; true if it is as last seen."""
        before, self.targets = self.targets, {}
        for name in sorted({destination.relation.name for destination in self.destinations}):
            if (target := targets.judge(connection, name)) is None:
                raise DatabaseError(f"table {name} was dropped during the load")
            self.targets[name] = target
        return self.targets == before

    def make_room(self, control: Callable[..., None], all_rows: Sequence[Rows]) -> None:
        """Has `control` add the partitions that some rows need, before any span writes them."""
        for destination, rows in zip(self.destinations, all_rows, strict=True):
            partitions = self.partitions.get(name := destination.relation.name)
            if partitions and len(times := partitions.lacking(destination.output, rows)):
                control(partitions.add, self.targets[name], times)

    def bounds(self, destination: Destination, rows: Rows) -> str:
        """SQL that narrows a search for these rows' keys to their partitions."""
        partitions = self.partitions.get(destination.relation.name)
        return partitions.around(destination.output, rows) if partitions else ""

    @property
    def first_target(self) -> Target:
        return self.targets[self.destinations[0].relation.name]

    def begin(self, connection: Connection, sizes: Sequence[tuple[float, float]]) -> None:
        """Before the first span, with the rows and bytes that each output is expected to get in all."""
        roots = [lane.roots[0] for lane in self.lanes if len(lane.roots) == 1 and lane.roots[0].key]
        # A rollup's new keys lie together at the end of its index, where asking about them is cheap.
        roots = [root for root in roots if root.output.mode == "merge"]
        if self.routable and roots:
            # One filter, so that memory does not grow with the number of outputs.
            root = max(roots, key=lambda each: sizes[each.place])
            self.hints[root.place].key_filter = KeyFilter.if_worthwhile(connection, root, *sizes[root.place])
        self.has_begun = True

    def read_keys(self, connection: Connection) -> bool:
        """Goes on filling the key filter, if there is one. False once it is done."""
        return any(hints.key_filter and hints.key_filter.read_more(connection) for hints in self.hints)

    def learn_from(self, error: ServerError, guessed: bool) -> None:
        """Takes note of a row that failed a span which was written the fast way."""
        self.good_records = 0
        if guessed and error.sqlstate == "23505":
            self.may_guess = False
            self.hints = [Hints() for _ in self.hints]

    def start_screening(self, connection: Connection) -> bool:
        """After a refusal. False if that is no remedy, or is under way and has not helped."""
        if self.spans_to_screen > 0 or not self._is_single:
            return False
        self.screen = self.screen or Screen.if_possible(connection, self.destinations[0])
        self.spans_to_screen = SPANS_SCREENED if self.screen else 0
        return self.screen is not None

    @property
    def _is_single(self) -> bool:
        return len(self.destinations) == 1 and self.routable and not self.groups(0)

    @property
    def sorts(self) -> bool:
        """Whether many blocks' rows may be written in key order, which loses track of their records."""
        destination = self.destinations[0]
        packs = not any(field.wire_type.element for field in destination.fields)
        silent = not (destination.refuses or destination.order_shows or self.spans_to_screen > 0)
        return self._is_single and destination.output.mode == "merge" and packs and silent

    def groups(self, place: int) -> bool:
        """Whether an output's rows may be added up before they are sent, which loses track of their records."""
        destination = self.destinations[place]
        alone = any(lane.members == [destination] for lane in self.lanes)
        sums = destination.output.mode == "sum" and not destination.refuses and not destination.newest
        return sums and alone and self.routable
