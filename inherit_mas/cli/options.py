"""Arguments that several commands share."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from inherit_mas.core.errors import InputError

if TYPE_CHECKING:
    from inherit_store import Store

DEFAULT_STORE = Path("inherit.duckdb")

StoreFile = Annotated[
    Path, Option("--store", envvar="INHERIT_MAS_STORE", metavar="FILE", help="The DuckDB file that holds the runs.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
RunName = Annotated[str | None, Argument(metavar="[RUN]", help="A run id or a prefix of one. Default: the latest.")]
Data = Annotated[Path | None, Option(metavar="PATH", help="The data file or folder. Default: under INHERIT_MAS_DATA.")]
Out = Annotated[Path | None, Option(metavar="FILE", help="Write here instead of to stdout.")]


def open_store(path: Path, *, create: bool = False) -> "Store":
    from inherit_store import Store

    if str(path) == ":memory:" and not create:
        raise InputError("a store in memory ends with the command that made it: give --store a file")
    return Store(path, create=create)


def require_writable(out: Path | None, store: Path, *, by_renaming: bool = False) -> None:
    """Refuse a bad `--out` before the work is paid for. One slip of tab completion must not replace the store."""
    from inherit_store.store import locate

    if out is None:
        return
    store = locate(store)
    try:
        out = out.expanduser()
        same = out.samefile(store) if out.exists() and store.exists() else out.resolve() == store
        written = out if out.exists() and not by_renaming else out.parent
        is_writable = out.parent.is_dir() and not out.is_dir() and os.access(written, os.W_OK)
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot write {out}: {getattr(error, 'strerror', None) or error}") from error
    if same:
        raise InputError(f"{out} is the store: give --out another file")
    if not is_writable:
        raise InputError(f"cannot write {out}: give --out a file in a folder that exists and is writable")


def store_flag(path: Path) -> str:
    """Return the --store flag that a suggested command needs, even in a shell without INHERIT_MAS_STORE."""
    is_usual = path == DEFAULT_STORE and not os.environ.get("INHERIT_MAS_STORE")
    return "" if is_usual else f" --store {shlex.quote(str(path))}"
