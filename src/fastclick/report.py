"""The books of a run: every record read is written, filtered or rejected."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

FileStatus = Literal["loaded", "resumed", "skipped", "failed"]


@dataclass
class OutputCounts:
    inserted: int = 0
    updated: int = 0
    unchanged: int = 0
    superseded: int = 0  # rows that lost to a newer one
    deleted: int = 0

    def add(self, other: OutputCounts) -> None:
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)


@dataclass
class FileReport:
    path: str
    status: FileStatus = "loaded"
    records: int = 0
    rejected: int = 0
    message: str = ""  # why it was skipped, or failed


@dataclass
class Report:
    """What `load` returns, and what `--json` prints. Fields can also be read as `report["records"]`."""

    status: Literal["ok", "ok_with_rejects", "failed"] = "ok"
    records: int = 0
    rejected: int = 0
    filtered: int = 0
    scrubbed: int = 0
    archived: int = 0  # files
    seconds: float = 0.0
    files: list[FileReport] = field(default_factory=list)
    outputs: dict[str, OutputCounts] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    error: str = ""
    run: int | None = None  # its id in the ledger

    @property
    def written(self) -> int:
        return self.records - self.filtered - self.rejected

    @property
    def failure(self) -> str:
        """Why the run failed, if it did."""
        return self.error or next((f"{f.path}: {f.message}" for f in self.files if f.status == "failed"), "")

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __getitem__(self, name: str) -> Any:
        return self.to_dict()[name]


@dataclass
class Health:
    """How a `watch` is doing, beside its report."""

    polled_at: float = 0.0
    files: int = 0
    failing: int = 0  # files that cannot be loaded or archived, and patterns that cannot be listed
    unread_bytes: int = 0


@dataclass(frozen=True)
class Progress:
    """Handed to a progress callback as the work advances. Bytes are counted as stored, before decompression."""

    path: str
    records: int
    rejected: int
    bytes_done: int
    bytes_total: int | None
