"""What is remembered of each modem that we have written to, one JSON file each."""

from datetime import datetime, timedelta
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
    blamed: Feature | None
    why: str
    at: Time
    only_if_unmet: bool
    """It did no harm but to a profile, so it holds only while its grant breaks the present one."""


class Record(Struct, frozen=True):
    first: Deal
    """As the modem was found. Savings are counted from this grant."""
    written: Timers | None = None
    """Our latest request."""
    written_at: Time | None = None
    fallback: Deal | None = None
    """What to go back to, while the network may yet answer that request."""
    refused: tuple[Refusal, ...] = ()
    format: int = FORMAT


def is_within(then: datetime | None, now: datetime, span: timedelta) -> bool:
    """Either way round, so that a clock that was set back cannot make a hold last for ever."""
    return then is not None and abs(now - then) < span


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
