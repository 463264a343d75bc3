"""A consistent copy of a store, for outside tools."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from inherit_store.errors import StoreError
from inherit_store.locks import EXPORT
from inherit_store.schema import PARQUET, attach, export_rows, limit, literal
from inherit_store.store import Store

_FREEZE = """UPDATE _private.run SET status = 'stopped', message = 'still going when this snapshot was taken'
             WHERE status = 'running'"""


def export(store: Store, out: Path, *, parquet: bool) -> None:
    """Copy a store to a DuckDB file, or to a folder of Parquet files. The copy appears whole or not at all."""
    try:
        out = out.expanduser().absolute()
        _require_free(out)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=out.parent) as folder:
            copy, views = Path(folder, "copy"), Path(folder, "views")
            # The holder's instance may write no other file, so a second one builds the copy from its rows.
            with _exported_rows(store, Path(folder)) as rows, attach(copy) as connection:
                limit(connection, store.path)
                connection.execute(f"IMPORT DATABASE {literal(rows)}; {_FREEZE}; CHECKPOINT")
                if parquet:
                    _write_parquet(connection, views)
            _require_free(out)
            (views if parquet else copy).rename(out)
    except (OSError, RuntimeError, duckdb.Error) as error:
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise StoreError(f"cannot write {out}: {reason}") from error


def _require_free(out: Path) -> None:
    """Refuse a path that exists, since it may be a store with calls that were paid for."""
    if out.exists() or out.is_symlink():
        raise StoreError(f"{out} exists, and is never overwritten: remove it or give another --out")
    if out.suffix == ".wal" or Path(f"{out}.wal").exists():
        raise StoreError(f"DuckDB would mix {out} up with a write-ahead log (.wal): give another --out")


@contextmanager
def _exported_rows(store: Store, spare: Path) -> Iterator[Path]:
    """A folder with the store's rows. A copy made from them is compact, and holds no trace of what `gc` removed."""
    if locks := store._link.locks:
        with locks.scratch(EXPORT, f"another export of {store.path} is going on") as folder:
            store._link.request("copy", str(folder))
            yield folder
    else:  # a read-only store has no holder
        with attach(store.path, read_only=True) as connection:
            export_rows(connection, spare / "rows")
        yield spare / "rows"


def _write_parquet(connection: duckdb.DuckDBPyConnection, draft: Path) -> None:
    draft.mkdir()
    for (view,) in connection.execute("SHOW TABLES").fetchall():
        connection.execute(f"COPY (FROM {view}) TO {literal(draft / f'{view}.parquet')} {PARQUET}")
