"""What is remembered of each modem that we have written to, one JSON file each."""

from pathlib import Path

from msgspec import Struct

from celltune.files import encode_json, read_versioned_json, replace_files
from celltune.radio.settings import Timers

FORMAT = 1
_MAX_BYTES = 1 << 20


class Deal(Struct, frozen=True):
    """A request, and what a network made of it."""

    operator: str | None
    requested: Timers
    granted: Timers


class Record(Struct, frozen=True):
    first: Deal
    """As the modem was found. Savings are counted from this grant."""
    written: Timers | None = None
    """Our latest request."""
    fallback: Deal | None = None
    """What to go back to, while the network has yet to answer that request."""
    refused: tuple[Deal, ...] = ()
    """Requests whose grant was worse than what they replaced."""
    format: int = FORMAT


class Records:
    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "modems"

    def load(self, key: str) -> Record | None:
        path = self._folder / f"{key}.json"
        if not path.exists():
            return None
        remedy = "It holds the modem's first settings: mend it, or move it aside to start afresh"
        return read_versioned_json(path, _MAX_BYTES, Record, FORMAT, remedy)[0]

    def save(self, key: str, record: Record) -> None:
        replace_files(self._folder, {f"{key}.json": encode_json(record)})
