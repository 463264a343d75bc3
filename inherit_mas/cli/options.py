"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from inherit_mas.core.errors import InputError

if TYPE_CHECKING:
    from inherit_store import Store

DEFAULT_STORE = Path("inherit.duckdb")

StoreFile = Annotated[
    Path, Option("--store", envvar="INHERIT_MAS_STORE", metavar="FILE", help="The DuckDB file of runs.")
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


def refuse_store_as_out(out: Path | None, store: Path) -> None:
    """One slip of tab completion must not replace all that was paid for."""
    from inherit_store.store import locate

    if out is None:
        return
    store = locate(store)
    try:
        out = out.expanduser()
        same = out.samefile(store) if out.exists() and store.exists() else out.resolve() == store
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot write {out}: {getattr(error, 'strerror', None) or error}") from error
    if same:
        raise InputError(f"{out} is the store: give --out another file")


def store_flag(path: Path) -> str:
    """What a suggested command needs in order to find this store."""
    import os
    import shlex

    usual = Path(os.environ.get("INHERIT_MAS_STORE") or DEFAULT_STORE)
    return "" if path == usual else f" --store {shlex.quote(str(path))}"
