"""Opening a store file: creating it, refusing what is not one, and migrating what is old."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import duckdb

from inherit_store.errors import StoreError

_HERE = Path(__file__).parent
MIGRATIONS = sorted((_HERE / "migrations").glob("*.sql"))
MEMORY = Path(":memory:")
"""The path of a store that has no file. That of any other is absolute."""
TOKENS = "prompt_tokens + completion_tokens"
"""A call's tokens, in SQL. Cached and reasoning tokens are parts of these two."""
PARQUET = "(FORMAT parquet, ROW_GROUP_SIZE 2048)"
"""A group of rows is held in memory while it is written, and a row may be a long message."""
_MEMORY_MB = 640

# The guards bind the whole instance, so they also hold for SQL that users type.
_GUARDS = """
    SET python_enable_replacements = false;
    SET autoinstall_known_extensions = false;
    SET autoload_known_extensions = false;
    SET enable_external_access = false;
"""


def literal(text: object) -> str:
    """Quote an id, a path or JSON for SQL. It must hold no NUL. A bound parameter doubles a look-up's cost."""
    return "'" + str(text).replace("'", "''") + "'"


def attach(path: Path, *, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    """Open the file in a DuckDB instance of its own."""
    connection = duckdb.connect(config={"max_temp_directory_size": "4GB", "temp_directory": f"{path}.tmp"})
    connection.execute("SET enable_progress_bar = false")  # it prints to stdout
    return connection.execute(_attaching(path, read_only))


def limit(connection: duckdb.DuckDBPyConnection, path: Path) -> None:
    """Bound the instance's memory, and lock its settings."""
    if path != MEMORY:
        # Indexes stay in memory once they are read, and take up to a quarter of the file.
        connection.execute(f"SET memory_limit = '{max(_MEMORY_MB, path.stat().st_size // 2 // 10**6)}MB'")
    connection.execute("SET lock_configuration = true")


def _attaching(path: Path, read_only: bool) -> str:
    """Return the SQL that attaches the file under a fixed name and type, which DuckDB would otherwise guess."""
    return f"ATTACH {literal(path)} AS store (TYPE duckdb, READ_ONLY {read_only}); USE store;"


def connect(path: Path, *, read_only: bool = False, exports: Path | None = None) -> duckdb.DuckDBPyConnection:
    """Open a store. The connection can reach no other file, except in the folder `exports`."""
    if path == MEMORY:
        return _in_memory()
    with _explained(f"cannot open the store {path}"), ExitStack() as undo:
        if not path.exists():
            _create(path)
        with path.open("rb") as file:
            if file.read(12)[8:] != b"DUCK":
                raise _not_a_store(path)
        # Read-only at first, so that a file we refuse stays untouched.
        connection = undo.enter_context(attach(path, read_only=True))
        _require_known_format(connection, path)
        if exports:
            connection.execute(f"SET allowed_directories = [{literal(exports)}]")
        connection.execute(f"USE memory; DETACH store; {_attaching(path, read_only)} {_GUARDS}")
        undo.pop_all()
        return connection


def _in_memory() -> duckdb.DuckDBPyConnection:
    """Create a store in memory. It spills to no folder, and has no threads of its own, which a fork would lose."""
    connection = duckdb.connect(config={"temp_directory": "", "threads": 1})
    connection.execute(f"SET enable_progress_bar = false; {_attaching(MEMORY, False)}")
    _apply(connection, MIGRATIONS)
    return connection.execute(_GUARDS)


def export_rows(connection: duckdb.DuckDBPyConnection, folder: Path) -> None:
    """Write the store as it is at one moment, in files that `IMPORT DATABASE` reads."""
    connection.execute(f"EXPORT DATABASE store TO {literal(folder)} {PARQUET}")


def is_current(connection: duckdb.DuckDBPyConnection) -> bool:
    return _version(connection) == len(MIGRATIONS)


def migrate(connection: duckdb.DuckDBPyConnection, path: Path) -> None:
    with _explained(f"cannot bring {path} to store format {len(MIGRATIONS)}, so it stays as it was"):
        _apply(connection, MIGRATIONS[_version(connection) :])
    connection.execute("CHECKPOINT")


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, OSError) as error:
        reason = str(error).splitlines()[0]
        if "Could not set lock" in reason or "file handle conflict" in reason:
            reason = "it is open in another program. Give outside tools a copy from `inherit-mas export store`"
        raise StoreError(f"{failure}: {reason}") from error


def _create(path: Path) -> None:
    """Create a store, under another name at first, so that a kill cannot leave half of one."""
    draft = path.with_name(f".{path.name}.new")
    for leftover in (draft, Path(f"{draft}.wal"), Path(f"{path}.wal")):
        leftover.unlink(missing_ok=True)
    with attach(draft) as connection:
        _apply(connection, MIGRATIONS)
        connection.execute("CHECKPOINT")
    draft.replace(path)


def _not_a_store(path: Path) -> StoreError:
    return StoreError(f"{path} is not an inherit-mas store: name another file with --store")


def _require_known_format(connection: duckdb.DuckDBPyConnection, path: Path) -> None:
    try:
        version = _version(connection)
    except (duckdb.CatalogException, duckdb.BinderException, IndexError):
        raise _not_a_store(path) from None
    if version > len(MIGRATIONS):
        raise StoreError(
            f"{path} has store format {version}, and this version of inherit-mas reads up to "
            f"{len(MIGRATIONS)}: upgrade inherit-mas"
        )


def _version(connection: duckdb.DuckDBPyConnection) -> int:
    return int(connection.execute("SELECT version FROM _private.format").fetchall()[0][0])


def _apply(connection: duckdb.DuckDBPyConnection, migrations: list[Path]) -> None:
    scripts = [script.read_text("utf-8") for script in migrations]
    views = (_HERE / "views.sql").read_text("utf-8").replace("{TOKENS}", TOKENS)
    stamp = f"UPDATE _private.format SET version = {len(MIGRATIONS)};"
    connection.execute("\n".join(["BEGIN;", *scripts, views, stamp, "COMMIT;"]))
