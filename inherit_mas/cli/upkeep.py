"""`check`, `gc`, `merge` and `export store`."""

from contextlib import ExitStack
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from inherit_mas.cli.options import DEFAULT_STORE, Json, StoreFile, open_store, store_flag
from inherit_mas.cli.terminal import complain, print_json, say
from inherit_mas.core.errors import InheritError, InputError

if TYPE_CHECKING:
    from inherit_store import Store
    from inherit_store.shards import Standing


class Snapshot(StrEnum):
    duckdb = "duckdb"
    parquet = "parquet"


def check(store: StoreFile = DEFAULT_STORE, json: Json = False) -> None:
    """Check the store for damage, by computing its hashes again and following its references.

    It exits with 1 if the store is damaged.
    """
    with open_store(store) as opened:
        report = _check(opened)
    if json:
        print_json(report)
    else:
        say(f"Checked {_counted(report['checked'])}.{'' if report['damage'] else ' No damage.'}")
        for found in report["damage"]:
            say(f"{found['count']:,} {found['problem']}, such as {found['examples'][0]}")
    if report["damage"]:
        raise InheritError(f"{store} is damaged: go back to a snapshot, or start a new store with --store")


def gc(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Run ids, or prefixes of them.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would be removed, and change nothing.")] = False,
    forget_actions: Annotated[
        bool, Option("--forget-actions", help="Also remove the record of what `apply` did.")
    ] = False,
    store: StoreFile = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Remove runs from the store, with the data that only they used. Calls that other runs reused are kept."""
    from inherit_mas.report.lookup import find_run
    from inherit_store.records import Records

    if not all(runs):  # an unset shell variable must not stand for the latest run
        raise InputError("a run's name is empty: `inherit-mas runs` lists them")
    with open_store(store) as opened:
        run_ids = sorted({find_run(opened, run) for run in runs})
        report = Records(opened).remove_runs(run_ids, dry_run=dry_run, forget_actions=forget_actions)
    if json:
        print_json({"runs": run_ids, "dry_run": dry_run} | report)
        return
    counts = {name: count for name, count in report["removed"].items() if name not in ("run", "memo")}
    say(f"{'Would remove' if dry_run else 'Removed'} {', '.join(run_ids)}: {_counted(counts)}.")
    for run_id, calls in report["kept_calls"].items():
        say(f"{calls:,} calls of {run_id} stay, because other runs inherited them.")
    if dry_run and counts["action"] and not forget_actions:
        say("The actions are the record of what `apply` did. Removing them needs --forget-actions.")


def merge(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="The stores to add. They are left unchanged.")],
    store: StoreFile = DEFAULT_STORE,
    json: Json = False,
) -> None:
    """Add the runs and calls of other stores to this one, which is made if there is none. Shards become one run."""
    from inherit_store import StoreError, shards
    from inherit_store import merge as merging
    from inherit_store.store import locate

    with ExitStack() as stack:
        sources = stack.enter_context(merging.opened_copies(files, locate(store)))
        for file, source in sources.items():
            if damage := _check(source)["damage"]:
                raise InputError(f"{file} is damaged, so nothing was merged: {damage[0]['problem']}")
        target = stack.enter_context(open_store(store, create=True))
        report = []
        for file, source in sources.items():
            try:
                added = merging.merge(target, source)
            except StoreError as error:
                error.args = (f"{file}: {error}",)
                raise
            report.append({"file": str(file)} | asdict(added))
            counts = {"new run": len(added.new_runs), "updated run": len(added.updated_runs), "call": added.calls}
            rivals = f" Its runs keep their own replies to {added.rival_replies:,} requests."
            if not json:
                say(f"{file}: added {_counted(counts)}.{rivals if added.rival_replies else ''}")
        given = {run_id for source in sources.values() for run_id in shards.counts(source)}
        known = [shards.standing(target, *pair) for pair in shards.counts(target).items()]
        joined = [run for run in known if run.run_id in given or (given and run.missing)]
    if json:
        print_json({"merged": report, "sharded_runs": [asdict(run) | {"status": run.status} for run in joined]})
    else:
        _print_joined(joined, store)


def _print_joined(runs: "list[Standing]", store: Path) -> None:
    for run in runs:
        done = f"{run.tasks - run.pending - run.failed:,} of {run.tasks:,} tasks done"
        say(f"Run {run.run_id}, sharded {run.shards:,} ways, is {'incomplete' if run.message else 'complete'}: {done}.")
        if run.message:
            say(f"  {run.message.capitalize()}.")
            say(f"  Merge the rest, or finish it here: inherit-mas resume {run.run_id}{store_flag(store)}")
    if sum(bool(run.missing) for run in runs) > 1:
        say("These are different runs. Shards are joined only if their commands, settings and rows are the same.")


def export_store(
    out: Annotated[Path, Option(metavar="PATH", help="Where to write: a new file or, for Parquet, a new folder.")],
    form: Annotated[
        Snapshot | None,
        Option(
            "--format",
            case_sensitive=False,
            help="The format of the copy. Default: parquet if PATH ends in .parquet, else duckdb.",
        ),
    ] = None,
    store: StoreFile = DEFAULT_STORE,
) -> None:
    """Write a copy of the store, for notebooks and outside tools. It works during a run."""
    from inherit_store.snapshot import export

    parquet = form is Snapshot.parquet if form else out.suffix.lower() == ".parquet"
    with open_store(store) as opened:
        export(opened, out, parquet=parquet)
    complain(f"Wrote {out}")


def _counted(counts: dict[str, int]) -> str:
    from inherit_mas.core.text import counted

    return ", ".join(counted(count, name) for name, count in counts.items() if count) or "nothing"


def _check(store: "Store") -> dict[str, Any]:
    from inherit_mas.core.hashing import hash_text
    from inherit_mas.runtime.keys import request_hash, turn_id
    from inherit_store import integrity

    return integrity.check(store, {"value": hash_text, "turn": turn_id, "call": request_hash})
