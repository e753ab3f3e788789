"""Reads and writes the ledger, a SQLite database under KIT_HOME. docs/runs.md gives its format.

A run is written when it starts and again when it ends. Each write is one transaction on its own
connection, so no record is lost to concurrent threads, other processes or a crash. To keep `kit
runs` quick, this module imports only the standard library, and a listing reads one narrow table.
"""

import json
import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal

from kit import paths
from kit.errors import UsageError as UsageError  # re-exported by `kit.lab`

BUSY_SECONDS = 120
# The kit's statements are fixed, so SQLITE_ERROR means that a table or a column is missing.
_DAMAGE_CODES = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR
Status = Literal["scored", "rejected", "failed", "unfinished"]
Order = Literal["newest", "best"]

# Entry n takes a ledger from version n to n + 1. Add entries; never change one.
MIGRATIONS = [
    [
        "CREATE TABLE sources (sha256 TEXT PRIMARY KEY, content BLOB NOT NULL)",
        "CREATE TABLE questions (digest TEXT PRIMARY KEY, content BLOB NOT NULL)",
        """CREATE TABLE runs (
            id INTEGER PRIMARY KEY AUTOINCREMENT, started TEXT NOT NULL, label TEXT NOT NULL,
            file TEXT NOT NULL, sha256 TEXT NOT NULL REFERENCES sources, constants TEXT NOT NULL,
            dataset TEXT NOT NULL, digest TEXT, seed INTEGER NOT NULL, seconds REAL, steps INTEGER,
            sweep TEXT, parent INTEGER REFERENCES runs, status TEXT NOT NULL, accuracy REAL,
            verdict TEXT, error TEXT, device TEXT, checkpoint TEXT)""",
        """CREATE TABLE details (
            run INTEGER PRIMARY KEY REFERENCES runs, setting TEXT NOT NULL, result TEXT,
            course TEXT, arrays BLOB)""",
    ],
    [  # `hard` and `hard-practice` now name different rows, so earlier runs get the suffix "-v1"
        """WITH renamed AS (
            SELECT run FROM details WHERE CASE WHEN json_valid(setting)
            THEN lower(json_extract(setting, '$.place.given')) END IN ('hard', 'hard-practice'))
        UPDATE runs SET dataset = dataset || '-v1' WHERE id IN renamed""",
        """UPDATE details SET setting = json_set(
            setting, '$.place.given', lower(json_extract(setting, '$.place.given')) || '-v1')
        WHERE CASE WHEN json_valid(setting)
            THEN lower(json_extract(setting, '$.place.given')) END IN ('hard', 'hard-practice')""",
    ],
    ["ALTER TABLE runs ADD COLUMN started_from INTEGER REFERENCES runs"],
]


class DamagedError(OSError):
    """The ledger's contents are corrupt or missing."""

    def __init__(self, cause: object) -> None:
        super().__init__(
            f"the ledger {file()} is damaged: {cause}. Restore it from a copy, or rename the "
            f"folder {folder()} to start a new ledger"
        )


def folder() -> Path:
    return paths.home() / "runs"


def file() -> Path:
    return folder() / "ledger.sqlite"


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Raises DamagedError if a stored value read in this context is missing or cannot be parsed."""
    try:
        yield
    except (ValueError, TypeError, KeyError, AttributeError, SyntaxError, zlib.error) as error:
        raise DamagedError(f"{what} cannot be read") from error


@contextmanager
def connection(*, writing: bool = False) -> Iterator[sqlite3.Connection]:
    """Opens one transaction. Only one writer runs at a time, and a commit is on disk when it
    returns.
    """
    folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(file(), timeout=BUSY_SECONDS, isolation_level=None)) as db:
            if _version(db) < len(MIGRATIONS):
                _migrate(db)
            with db:
                db.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                yield db
    except sqlite3.DatabaseError as error:
        # Python's own errors, such as for text that is not UTF-8, have no code.
        if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF in _DAMAGE_CODES:
            raise DamagedError(str(error)[:100]) from error
        raise OSError(f"cannot use the ledger {file()}: {error}") from error


def check_integrity() -> None:
    """Raises OSError if SQLite finds the file damaged, or cannot write to it."""
    with connection(writing=True) as db:
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        db.rollback()
    with connection() as db:
        if (found := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise DamagedError(found.splitlines()[-1])


def _version(db: sqlite3.Connection) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise UsageError(f"a newer kit wrote the ledger in {folder()}; upgrade this one")
    return version


def _migrate(db: sqlite3.Connection) -> None:
    with db:
        db.execute("BEGIN IMMEDIATE")
        # Another process may have migrated it already.
        for statements in MIGRATIONS[_version(db) :]:
            for statement in statements:
                db.execute(statement)
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def insert(db: sqlite3.Connection, table: str, row: Mapping[str, object]) -> int:
    """Inserts a row and returns its rowid. If its key already exists, the existing row is kept."""
    names, marks = ", ".join(row), ", ".join(f":{name}" for name in row)
    statement = f"INSERT INTO {table} ({names}) VALUES ({marks}) ON CONFLICT DO NOTHING"
    return db.execute(statement, dict(row)).lastrowid or 0


def update(db: sqlite3.Connection, table: str, key: int, row: Mapping[str, object]) -> None:
    changes = ", ".join(f"{name} = ?" for name in row)
    db.execute(f"UPDATE {table} SET {changes} WHERE rowid = ?", (*row.values(), key))


def read(column: str, table: str, key: str, value: object) -> Any:
    with connection() as db:
        row = db.execute(f"SELECT {column} FROM {table} WHERE {key} = ?", (value,)).fetchone()
    return row and row[0]


def columns() -> list[str]:
    with connection() as db:
        return [row[1] for row in db.execute("PRAGMA table_info(runs)")]


def listing(
    *, order: Order = "newest", limit: int | None = None, **filters: object
) -> list[dict[str, Any]]:
    """Returns the rows of `runs` that match the filters.

    A filter of None is ignored. `sha256` and `sweep` match by prefix.
    """
    tests, values = ["1"], []
    for column, value in filters.items():
        if value is not None:
            exact = f"{column} = ?" + (" COLLATE NOCASE" if column == "dataset" else "")
            tests.append(f"instr({column}, ?) = 1" if column in ("sha256", "sweep") else exact)
            values.append(storable(value) if isinstance(value, str) else value)
    by = "accuracy DESC, id DESC" if order == "best" else "id DESC"
    query = f"SELECT * FROM runs WHERE {' AND '.join(tests)} ORDER BY {by} LIMIT ?"
    with connection() as db:
        cursor = db.execute(query, (*values, -1 if limit is None else limit))
        names = [column[0] for column in cursor.description]
        rows = [dict(zip(names, row, strict=True)) for row in cursor]
    with decoding("the list of runs"):
        for row in rows:
            row["constants"] = dict(json.loads(row["constants"]))
    return rows


def storable(text: str) -> str:
    """Replaces what UTF-8 cannot encode, as a file name or an argument may contain."""
    return text.encode(errors="replace").decode()
