"""What is remembered of each modem that we have written to, one JSON file each."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from celltune.files import encode_json, read_versioned_json, replace_files
from celltune.radio.settings import Feature, Timers

FORMAT = 1
_MAX_BYTES = 1 << 20

Time = Annotated[datetime, Meta(tz=True)]


class Deal(Struct, frozen=True):
    """A request, and what a network made of it."""

    operator: str | None
    requested: Timers
    granted: Timers


class Refusal(Struct, frozen=True):
    """A request that went badly."""

    deal: Deal
    why: str
    at: Time
    days: int
    """How long it is held against the request."""
    blamed: Feature | None = None
    only_if_unmet: bool = False
    """It did no harm but to a profile, so it holds only while its grant breaks the present one."""
    went_back_to: Timers | None = None
    """The grant that was restored, which the next best advice has to match."""


class Write(Struct, frozen=True):
    """Our latest request."""

    timers: Timers
    at: Time
    profile_hash: str
    fallback: Deal | None
    """What to go back to, kept until the network has answered and an hour has passed."""
    is_answered: bool = False


class Record(Struct, frozen=True):
    first: Deal
    """As the modem was found. Savings are counted from this grant."""
    write: Write | None = None
    refused: tuple[Refusal, ...] = ()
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
