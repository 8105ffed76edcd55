"""Verdicts on disk, shared by all of a user's processes. Losing them costs only time."""

import hashlib
import logging
import sqlite3
import threading
import time
from itertools import chain
from pathlib import Path

from pydantic import ValidationError

from magnon_verl.core.machinery.folders import cache_folder
from magnon_verl.core.protocol.verdict import Verdict

log = logging.getLogger(__name__)

CACHE_FORMAT = 1
# Part of every key. Raise it when core is found to have cached verdicts wrongly.
_GENERATION = 2
_BATCH, _DELAY_S = 128, 2
_MAX_ENTRIES = 1_000_000
# These can come from the machine's state as much as from the answer.
_UNSTABLE_REASONS = frozenset({"verifier_crash"})


def key_of(*identity: object) -> bytes:
    """The digest of what a verdict depends on."""
    return hashlib.sha256(repr((_GENERATION, *identity)).encode()).digest()


class VerdictCache:
    """Keeps the newest million `pass` and `fail` verdicts. A fault turns it off, and warns."""

    def __init__(self, folder: Path | None = None) -> None:
        self._path = (folder or cache_folder()) / f"verdicts-v{CACHE_FORMAT}.sqlite"
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._usable = True
        self._unwritten: dict[bytes, Verdict] = {}
        self._due = 0.0

    def get(self, key: bytes) -> Verdict | None:
        """The verdict stored under a key."""
        if waiting := self._unwritten.get(key):
            return waiting
        rows = self._execute("SELECT verdict FROM verdicts WHERE key = ?", key)
        try:
            return Verdict.model_validate_json(rows[0][0]) if rows else None
        except ValidationError:
            return None

    def put(self, key: bytes, verdict: Verdict, *, more_to_come: bool = False) -> None:
        """Store a verdict, unless trying again could give another.

        With `more_to_come` it may wait for those, since one write costs as much as many rows.
        """
        with self._lock:
            if verdict.status in ("pass", "fail") and verdict.reason not in _UNSTABLE_REASONS:
                self._unwritten[key] = verdict
            if not more_to_come or len(self._unwritten) >= _BATCH or time.monotonic() > self._due:
                self.flush()

    def flush(self) -> None:
        """Write the verdicts that are waiting."""
        with self._lock:
            self._due = time.monotonic() + _DELAY_S
            if self._unwritten:
                rows = [(key, v.model_dump_json()) for key, v in self._unwritten.items()]
                places = ", ".join(["(?, ?)"] * len(rows))
                statement = f"INSERT OR REPLACE INTO verdicts (key, verdict) VALUES {places}"
                self._execute(statement, *chain.from_iterable(rows))
                self._unwritten.clear()

    def close(self) -> None:
        """Write what is waiting, and close the file."""
        with self._lock:
            self.flush()
            self._usable = False
            if self._connection:
                self._connection.close()

    def _execute(self, statement: str, *values: object) -> list[tuple[str]]:
        with self._lock:
            if not self._usable:
                return []
            try:
                self._connection = self._connection or self._connect()
                return self._connection.execute(statement, values).fetchall()
            except (sqlite3.Error, OSError) as error:
                # Another process holding the lock is no reason to give the cache up.
                if getattr(error, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_BUSY:
                    self._usable = False
                    log.warning("Scoring without the cache at %s: %s", self._path, error)
                return []

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(
            self._path, timeout=2, isolation_level=None, check_same_thread=False
        )
        connection.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            CREATE TABLE IF NOT EXISTS verdicts (
                age INTEGER PRIMARY KEY, key BLOB UNIQUE NOT NULL, verdict TEXT NOT NULL);
            CREATE TRIGGER IF NOT EXISTS evict AFTER INSERT ON verdicts BEGIN
                DELETE FROM verdicts WHERE age <= NEW.age - {_MAX_ENTRIES};
            END;
        """)
        return connection
