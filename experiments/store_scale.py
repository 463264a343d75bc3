"""How the store behaves from 100,000 to a million calls: python -m experiments.store_scale [CALLS ...]

A run against the scripted server is the pattern. It is copied in bulk under new ids, with its texts padded to
realistic sizes. Each step then runs in a new process, as it would for a user.
"""

import argparse
import io
import multiprocessing
import resource
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any

import duckdb

from inherit_mas.cli import main as command_line
from inherit_store import Store
from inherit_store.schema import literal

COPIES_A_RUN = 25  # of four tasks, so a run has 100
TEXT_BYTES = 1000
LOOK_UPS = 500
COMMITS = 1000

# `new` gives an id of the pattern its id in copy k.
_COPY = """
CREATE OR REPLACE TEMP TABLE copies AS SELECT range AS k, left(md5((range // {each})::VARCHAR), 12) AS run
FROM range({start}, {stop});
CREATE OR REPLACE TEMP MACRO new(id, k) AS md5(id || k::VARCHAR);
INSERT INTO _private.run SELECT r.* REPLACE (run AS id) FROM copies, pattern._private.run r WHERE k % {each} = 0;
INSERT INTO _private.task SELECT t.* REPLACE (new(id, k) AS id, run AS run_id, task_id || k AS task_id,
    new(candidate_id, k) AS candidate_id) FROM copies, pattern._private.task t ORDER BY k;
INSERT INTO _private.candidate SELECT c.* REPLACE (new(id, k) AS id, run AS run_id, task_id || k AS task_id,
    new(parent_id, k) AS parent_id,
    to_json([json_merge_patch(n, {{'output': new(n ->> 'output', k)}}) FOR n IN nodes::JSON[]]) AS nodes)
FROM copies, pattern._private.candidate c ORDER BY k;
INSERT INTO _private.call SELECT c.* REPLACE (new(id, k) AS id, run AS run_id, task_id || k AS task_id,
    new(candidate_id, k) AS candidate_id, new(request_hash, k) AS request_hash, new(setup, k) AS setup,
    new(last_turn, k) AS last_turn, new(reply, k) AS reply, new(source_call_id, k) AS source_call_id,
    if(source_run_id IS NULL, NULL, run) AS source_run_id) FROM copies, pattern._private.call c ORDER BY k;
INSERT INTO _private.memo SELECT new(id, k), new(call_id, k) FROM copies, pattern._private.memo;
INSERT INTO _private.turn SELECT new(id, k), new(previous, k), new(message, k) FROM copies, pattern._private.turn;
INSERT INTO _private.value SELECT new(id, k),
    CASE WHEN body[1] = '"' THEN '"' || pad || body[2:] ELSE '{{"pad":"' || pad || '",' || body[2:] END
FROM (
    SELECT *, new(id, k) || repeat('some words ', greatest({size} - 32 - strlen(body), 0) // 11) AS pad
    FROM copies, pattern._private.value
);
"""
_ROW_BYTES = f"""
SELECT count(*), count(*) FILTER (source_call_id IS NULL), {
    " + ".join(
        f"(SELECT sum(strlen(concat(*COLUMNS(*)))) FROM _private.{table})"
        for table in ("run", "task", "candidate", "call", "memo", "turn", "value")
    )
}
FROM _private.call
"""
_SUBJECTS = f"""
SELECT (SELECT count(*) FROM _private.call),
       (SELECT list(id ORDER BY hash(id)) FROM _private.memo USING SAMPLE {2 * LOOK_UPS} (reservoir, 1)),
       (SELECT max([run_id, task_id, candidate_id, node_id]) FROM calls
        WHERE node_id IS NOT NULL AND NOT inherited AND length(candidate_id) = 32)
"""


def command(*arguments: object) -> None:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        try:
            command_line(list(map(str, arguments)))
        except SystemExit as exit:
            if exit.code:
                raise RuntimeError(f"{arguments[0]} failed: {errors.getvalue()}") from None


def make_pattern(path: Path) -> None:
    with import_module("tests.scripted").Scripted() as server:
        model = ["--model", "openai/scripted", "--api-base", server.url]
        command("run", "example", *model, "--stop-at", "never", "--store", path)


def grow(path: Path, pattern: Path, start: int, stop: int) -> None:
    with duckdb.connect(path) as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute(f"ATTACH {literal(pattern)} AS pattern (READ_ONLY)")
        connection.execute(_COPY.format(start=start, stop=stop, each=COPIES_A_RUN, size=TEXT_BYTES))


@contextmanager
def timed(label: str) -> Iterator[None]:
    cpu, wall = time.process_time(), time.perf_counter()
    yield
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"  {label:<28} {cpu:6.2f} s CPU {wall:7.2f} s wall {peak:5} MB peak", flush=True)


def like_a_run(path: Path, keys: list[str]) -> None:
    """What a run asks of the store, without the engine's own work."""
    with timed("start-up"):
        store = Store(path)
        store.sql("FROM _private.quirk")
        (run,) = store.sql("FROM _private.run LIMIT 1")
        store._link.put([("run", run)])
    link = store._link
    for label, some in (("first", keys[:LOOK_UPS]), ("next", keys[LOOK_UPS:])):
        with timed(f"{label} {LOOK_UPS} look-ups"):
            for key in some:  # the memo, its call, and the reply
                call_id = link.get("memo", [key])[key]["call_id"]
                link.get("value", [link.get("call", [call_id])[call_id]["reply"]])
    (like,) = store.sql("FROM _private.call LIMIT 1")
    with timed(f"{COMMITS:,} commits"):
        for _ in range(COMMITS):
            ids = [secrets.token_hex(16) for _ in range(5)]
            values = [("value", {"id": name, "body": f'"{"text " * (TEXT_BYTES // 5)}"'}) for name in ids[:2]]
            turn = ("turn", {"id": ids[2], "previous": None, "message": ids[0]})
            call = ("call", like | {"id": ids[3]})
            link.put([*values, turn, call, ("memo", {"id": ids[4], "call_id": ids[3]})])
    with timed("closing checkpoint"):
        store.close()


def timed_command(path: Path, label: str, *arguments: str) -> None:
    with timed(label):
        command(*arguments, "--store", path)


def apart(step: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(step, *arguments).result()


def ask(path: Path, sql: str) -> list[Any]:
    with Store(path) as store:
        return store.sql(sql).rows[0]


def measure(path: Path) -> None:
    calls, keys, (run, task, candidate, node) = apart(ask, path, _SUBJECTS)
    print(f"\n{calls:,} calls, {path.stat().st_size >> 20:,} MB", flush=True)
    apart(like_a_run, path, keys)
    apart(timed_command, path, "audit", "audit", run)
    apart(timed_command, path, "show, one task", "show", run, task)
    apart(timed_command, path, "why", "why", candidate, node)
    apart(timed_command, path, "runs", "runs")
    apart(timed_command, path, "gc --dry-run", "gc", run, "--dry-run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", nargs="*", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--folder", type=Path, help="keep the stores here, which must be empty")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        pattern, path = folder / "pattern.duckdb", folder / "large.duckdb"
        apart(make_pattern, pattern)
        calls, paid, size = apart(ask, pattern, _ROW_BYTES)
        print(f"The scripted run: {calls} calls, {paid} of them paid, {size / calls:,.0f} bytes of rows a call.")
        path.write_bytes(pattern.read_bytes())
        done = 0
        for wanted in sorted(options.calls):
            apart(grow, path, pattern, done, done := wanted // calls)
            measure(path)


if __name__ == "__main__":
    main()
