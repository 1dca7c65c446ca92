"""The SQLite file: transactions, migrations and backup."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import lru_cache
from pathlib import Path

import sqlalchemy as sa
from pydantic_core import from_json, to_json

from core.cases import schema
from core.system.errors import InputError, NeoResponseError
from core.system.files import create_file_atomically
from core.system.partial_files import delete_abandoned_partials

_BUSY_TIMEOUT_SECONDS = 60
# The default rollback journal, unlike a write-ahead log, can be read on a full disk and retains no deleted case.
# On macOS, fsync reaches the disk only with fullfsync.
# The page cache, in KiB and allocated on demand, holds the summary rows of 100,000 cases.
_PRAGMAS = ("foreign_keys = ON", "synchronous = EXTRA", "fullfsync = ON", "secure_delete = ON", "cache_size = -32768")
_CORRUPT_MESSAGE = (
    "{path} is damaged or is not a case store. "
    "Restore a backup with `neoresponse restore` or `neoresponse cases restore`."
)
# SQLite reports an invalid format number in the header as the generic SQLITE_ERROR.
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_ERROR_MESSAGES = {
    sqlite3.SQLITE_FULL: "The disk is full, so the change was not saved. Earlier cases are safe.",
    sqlite3.SQLITE_IOERR: "The disk is full or failing, so the change was not saved. Earlier cases are safe.",
    sqlite3.SQLITE_BUSY: "The case store is busy, so the change was not saved. Try again in a moment.",
    sqlite3.SQLITE_CANTOPEN: "{path} cannot be opened. Check its directory's permissions and free space.",
    sqlite3.SQLITE_READONLY: "{path} is read-only, so the change was not saved.",
    sqlite3.SQLITE_CORRUPT: _CORRUPT_MESSAGE,
    sqlite3.SQLITE_NOTADB: _CORRUPT_MESSAGE,
}
_migration_lock = threading.Lock()  # Alembic keeps its state in module globals.


class DatabaseError(NeoResponseError):
    """The database cannot be read or written. Its previous content is unchanged."""


class Database:
    """Opens the file at `path`, creating or migrating it if necessary."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists():
            path.touch(mode=0o600)
        with self.begin_read() as connection:
            revision = _get_schema_revision(connection)
        if revision is None:
            with self.begin_write() as connection:
                if not sa.inspect(connection).get_table_names():
                    schema.create_schema(connection)
                revision = _get_schema_revision(connection)
        if revision != schema.LATEST_REVISION:
            self._run_migrations()

    def begin_read(self) -> AbstractContextManager[sa.Connection]:
        """Open a transaction that reads a consistent snapshot."""
        return self._begin_transaction("BEGIN")

    def begin_write(self) -> AbstractContextManager[sa.Connection]:
        """Open an atomic transaction that holds the write lock and is durable when the block ends."""
        return self._begin_transaction("BEGIN IMMEDIATE")

    def create_backup(self, backup_path: Path) -> None:
        """Write and verify a consistent copy, even during concurrent writes."""
        if backup_path.exists():
            raise InputError(f"{backup_path} already exists. Choose a new name for the backup.")
        delete_abandoned_partials(backup_path.parent, backup_path.name)
        with create_file_atomically(backup_path) as temporary_path:
            temporary_path.touch(mode=0o600)
            copy_database(self.path, temporary_path)
            if is_corrupt(temporary_path):
                raise DatabaseError(_CORRUPT_MESSAGE.format(path=self.path))

    @contextmanager
    def _begin_transaction(self, begin_statement: str) -> Iterator[sa.Connection]:
        with translate_sqlite_errors(self.path), _get_engine(self.path).begin() as connection:
            connection.exec_driver_sql(begin_statement)
            yield connection

    def _run_migrations(self) -> None:
        from alembic import command, util
        from alembic.config import Config

        config = Config()
        config.set_main_option("script_location", "core.cases:migrations")
        with _migration_lock, self.begin_write() as connection:
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except util.CommandError as error:
                raise DatabaseError(
                    f"{self.path.name} has format {_get_schema_revision(connection)}, from a newer NeoResponse. "
                    "Upgrade NeoResponse to open it."
                ) from error


def is_corrupt(path: Path) -> bool:
    """A file that is locked or unreadable raises DatabaseError, because it may be intact."""
    with translate_sqlite_errors(path):
        try:
            with closing(open_connection(path)) as connection:
                return bool(connection.execute("PRAGMA integrity_check").fetchone() != ("ok",))
        except UnicodeDecodeError:  # SQLite's message quotes the corrupt schema.
            return True
        except sqlite3.Error as error:
            if _get_primary_code(error) not in _CORRUPTION_CODES:
                raise
            return True


def _get_schema_revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(sa.text("SELECT version_num FROM alembic_version"))


@lru_cache(maxsize=8)
def _get_engine(path: Path) -> sa.Engine:
    return sa.create_engine(
        "sqlite://",
        creator=lambda: open_connection(path),
        poolclass=sa.NullPool,
        hide_parameters=True,
        # Several times faster than the `json` module, with the same values.
        json_serializer=lambda value: to_json(value).decode(),
        json_deserializer=from_json,
    )


def open_connection(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None)
    try:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
    except BaseException:
        connection.close()  # Windows cannot rename an open file.
        raise
    return connection


def copy_database(source_path: Path, target_path: Path) -> None:
    with (
        translate_sqlite_errors(target_path),
        closing(open_connection(source_path)) as source,
        closing(open_connection(target_path)) as target,
    ):
        source.backup(target)


def _get_primary_code(error: Exception) -> int:
    return getattr(getattr(error, "orig", error), "sqlite_errorcode", 0) & 0xFF


@contextmanager
def translate_sqlite_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, sa.exc.DBAPIError) as error:
        primary_code = _get_primary_code(error)
        if primary_code not in _ERROR_MESSAGES:
            raise
        raise DatabaseError(_ERROR_MESSAGES[primary_code].format(path=path)) from error
