"""A bounded queue in SQLite, whose entries outlive a power cut."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from celltune.errors import InputError
from celltune.files import check_format

FORMAT = 1


class Entry(NamedTuple):
    topic: str
    payload: bytes
    retain: bool


class DurableQueue:
    """First in, first out. Past `limit` entries the oldest go, and are counted."""

    def __init__(self, path: Path, limit: int) -> None:
        self.path = path
        self._limit = limit
        with self._explained():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, timeout=0.5)
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise
            self._length, self.dropped = self._db.execute(
                "SELECT (SELECT count(*) FROM entries), dropped FROM totals"
            ).fetchone()

    def __len__(self) -> int:
        return int(self._length)

    def put(self, entries: Iterable[Entry]) -> None:
        with self._explained(), self._db:
            added = self._db.executemany("INSERT INTO entries VALUES (NULL, ?, ?, ?)", entries)
            length = self._length + added.rowcount
            if excess := max(length - self._limit, 0):
                self._db.execute(
                    "DELETE FROM entries WHERE id IN (SELECT id FROM entries ORDER BY id LIMIT ?)",
                    (excess,),
                )
                self._db.execute("UPDATE totals SET dropped = dropped + ?", (excess,))
        self._length = length - excess
        self.dropped += excess

    def after(self, last_id: int, count: int) -> list[tuple[int, Entry]]:
        """The oldest entries with ids above `last_id`. Ids only ever grow."""
        with self._explained():
            rows = self._db.execute(
                "SELECT * FROM entries WHERE id > ? ORDER BY id LIMIT ?", (last_id, count)
            )
            return [(id_, Entry(topic, body, bool(retain))) for id_, topic, body, retain in rows]

    def remove(self, ids: Iterable[int]) -> None:
        with self._explained(), self._db:
            gone = self._db.executemany("DELETE FROM entries WHERE id = ?", ((id_,) for id_ in ids))
        self._length -= gone.rowcount

    def close(self) -> None:
        self._db.close()

    def _prepare(self) -> None:
        # Held until we close: two agents must not deliver from one queue.
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        (found,) = self._db.execute("PRAGMA user_version").fetchone()
        check_format(self.path, found or FORMAT, FORMAT)
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
        if not found:
            self._db.executescript(f"""
                BEGIN;
                CREATE TABLE entries (
                    id INTEGER PRIMARY KEY AUTOINCREMENT,
                    topic TEXT NOT NULL, payload BLOB NOT NULL, retain INTEGER NOT NULL
                );
                CREATE TABLE totals (dropped INTEGER NOT NULL);
                INSERT INTO totals VALUES (0);
                PRAGMA user_version = {FORMAT};
                COMMIT;
            """)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            remedy = {
                sqlite3.SQLITE_BUSY: "Another agent uses it: stop that, or set another state_dir",
                sqlite3.SQLITE_NOTADB: "Move it aside, and a new one is made",
                sqlite3.SQLITE_CORRUPT: "Move it aside, and a new one is made",
            }.get(
                getattr(error, "sqlite_errorcode", 0),
                "Set state_dir to a writable folder with free space",
            )
            raise InputError(f"{self.path}: {error}. {remedy}") from error
