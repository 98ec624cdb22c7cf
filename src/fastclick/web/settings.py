"""What was decided at start-up. Nothing that arrives over HTTP can change it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    dsn: str | None
    token: str
    host_names: Sequence[str]  # that the page may be reached by, besides localhost and addresses
    folders: Sequence[Path]  # that imports may read, with links resolved
    jobs: Mapping[str, str]  # the name shown, and what --job would be given
    uploads: Path
    max_upload: int
    max_disk: int
    slots: int  # imports that run at once
