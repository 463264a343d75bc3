"""Opening a store file: creating it, refusing what is not one, and migrating what is old."""

from pathlib import Path

import duckdb

from inherit_store.errors import StoreError

_HERE = Path(__file__).parent
MIGRATIONS = sorted((_HERE / "migrations").glob("*.sql"))

# The guards bind the whole instance, so they also hold for SQL that users type.
_SETTINGS = """
    SET memory_limit = '640MB';
    SET max_temp_directory_size = '4GB';
    SET python_enable_replacements = false;
    SET autoinstall_known_extensions = false;
    SET autoload_known_extensions = false;
    SET enable_external_access = false;
    SET lock_configuration = true;
"""


def connect(path: Path, *, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    try:
        if not path.exists():
            _create(path)
        version = _version(path)
        if version > len(MIGRATIONS):
            raise StoreError(
                f"{path} has store format {version}, and this version of inherit-mas reads up to "
                f"{len(MIGRATIONS)}: upgrade inherit-mas"
            )
        connection = _open(path, read_only=read_only)
        _migrate(connection, version)
        connection.execute(_SETTINGS)
    except (duckdb.Error, OSError) as error:
        if "Could not set lock" in str(error):
            raise StoreError(
                f"{path} is open in another program: close it there, and give outside tools a copy "
                "from `inherit-mas export store`"
            ) from error
        raise StoreError(f"cannot open the store {path}: {str(error).splitlines()[0]}") from error
    return connection


def _open(path: Path, *, read_only: bool = False) -> duckdb.DuckDBPyConnection:
    # The prefix stops DuckDB from guessing a format from the file's name.
    return duckdb.connect(f"duckdb:{path}", read_only=read_only)


def _create(path: Path) -> None:
    """Under another name first, so that a kill cannot leave half a store."""
    draft = path.with_name(f".{path.name}.new")
    for leftover in (draft, Path(f"{draft}.wal"), Path(f"{path}.wal")):
        leftover.unlink(missing_ok=True)
    with _open(draft) as connection:
        _migrate(connection, 0)
        connection.execute("CHECKPOINT")
    draft.replace(path)


def _version(path: Path) -> int:
    """Read without writing, so that a file we refuse stays untouched."""
    refusal = StoreError(f"{path} is not an inherit-mas store: name another file with --store")
    with path.open("rb") as file:
        if file.read(12)[8:] != b"DUCK":
            raise refusal
    with _open(path, read_only=True) as connection:
        try:
            return int(connection.execute("SELECT version FROM _private.format").fetchall()[0][0])
        except (duckdb.CatalogException, duckdb.BinderException):
            raise refusal from None


def _migrate(connection: duckdb.DuckDBPyConnection, version: int) -> None:
    if pending := MIGRATIONS[version:]:
        scripts = [script.read_text("utf-8") for script in (*pending, _HERE / "views.sql")]
        stamp = f"UPDATE _private.format SET version = {len(MIGRATIONS)};"
        connection.execute("\n".join(["BEGIN;", *scripts, stamp, "COMMIT;"]))
