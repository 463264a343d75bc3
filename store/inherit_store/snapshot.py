"""A consistent copy of a store, for outside tools."""

import tempfile
from pathlib import Path

import duckdb

from inherit_store.errors import StoreError
from inherit_store.schema import attach, limit, literal
from inherit_store.store import Store

_FREEZE = """UPDATE _private.run SET status = 'stopped', message = 'still going when this snapshot was taken'
             WHERE status = 'running'"""


def export(store: Store, out: Path, *, parquet: bool) -> None:
    """A DuckDB file, or a folder with a Parquet file for each view. It appears whole or not at all."""
    try:
        out = out.expanduser().absolute()
        _require_free(out)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=out.parent) as folder:
            raw, draft = Path(folder, "raw"), Path(folder, "draft")
            store._link.request("copy", str(raw))
            # The holder's instance may write no other file, so a second one works on the copy.
            with attach(raw) as connection:
                limit(connection, raw)
                connection.execute(_FREEZE)
                (_write_parquet if parquet else _write_duckdb)(connection, draft)
            _require_free(out)
            draft.rename(out)
    except (OSError, RuntimeError, duckdb.Error) as error:
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise StoreError(f"cannot write {out}: {reason}") from error


def _require_free(out: Path) -> None:
    """An existing file may be this store or another, with calls that were paid for."""
    if out.exists() or out.is_symlink():
        raise StoreError(f"{out} exists, and is never overwritten: remove it or give another --out")
    if out.suffix == ".wal" or Path(f"{out}.wal").exists():
        raise StoreError(f"DuckDB would mix {out} up with a write-ahead log (.wal): give another --out")


def _write_duckdb(connection: duckdb.DuckDBPyConnection, draft: Path) -> None:
    """Row by row, so that the copy is compact and holds no trace of what `gc` removed."""
    connection.execute(f"ATTACH {literal(draft)} AS draft; COPY FROM DATABASE store TO draft; CHECKPOINT draft")


def _write_parquet(connection: duckdb.DuckDBPyConnection, draft: Path) -> None:
    draft.mkdir()
    for (view,) in connection.execute("SHOW TABLES").fetchall():
        connection.execute(f"COPY (FROM {view}) TO {literal(draft / f'{view}.parquet')} (FORMAT parquet)")
