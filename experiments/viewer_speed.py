"""How long the viewer takes to open a large run and a large search: python -m experiments.viewer_speed

The stores' rows are made up and written directly, with no model. Each page is opened in headless Chromium.
"""

import argparse
import json
import random
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from statistics import fmean, median
from typing import Any

import psutil
from playwright.sync_api import Page, sync_playwright

from inherit_mas.core.hashing import canonical, digest, hash_text
from inherit_mas.optimizer.split import USUAL_VAL
from inherit_mas.report.viewer.page import report
from inherit_mas.report.viewer.server import Viewer
from inherit_mas.runtime.keys import Key, key_of
from inherit_store import Store, tables
from inherit_store.records import Records

TASKS, CANDIDATES = 690, 3
TEAMS, ROWS = 50, 1000
WORDS = "find check the each order date name quote source before answer report meeting customer and with".split()  # noqa: SIM905


class MadeUpRun:
    """Makes the rows of one run. A call whose request was made before is inherited."""

    def __init__(self, run_id: str) -> None:
        self.run_id, self.random = run_id, random.Random(0)
        self._keys: dict[tuple[str, str], tuple[Key, str]] = {}
        self._paid: dict[str, str] = {}

    def text(self, words: int) -> str:
        return " ".join(self.random.choices(WORDS, k=words))

    def run(self, method: str, **settings: Any) -> tables.Row:
        named: dict[str, Any] = {"id": self.run_id, "environment": "made-up", "method": method, "status": "completed"}
        return tables.Run(**named, settings=json.dumps({"model": "made/up"} | settings))

    def task(self, position: int, status: str, **result: Any) -> tables.Row:
        own: dict[str, Any] = {"id": digest([self.run_id, f"t{position}"]), "task_id": f"t{position}", "gold": '"yes"'}
        return tables.Task(**own, **result, run_id=self.run_id, position=position, text=self.text(30), status=status)

    def call(self, task: str, candidate: str, caller: str, version: int) -> Iterator[tables.Row]:
        """`caller` is `meta`, `judge` or a node. All versions of its request share their texts."""
        if (task, caller) not in self._keys:
            key = key_of({"model": "made/up", "endpoint": ""}, [{"role": "user", "content": self.text(200)}], {})
            body = canonical({"role": "assistant", "content": self.text(40)})
            self._keys[task, caller] = key, hash_text(body)
            yield from (tables.Value(id=n, body=text) for n, text in (key.values | {hash_text(body): body}).items())
            yield from (tables.Turn(id=n, previous=before, message=said) for n, (before, said) in key.turns.items())
        (key, reply), name = self._keys[task, caller], digest([candidate, caller])
        payer = self._paid.setdefault(request := f"{key.hash}-{version}", name)
        role, node = (caller, None) if caller in ("meta", "judge") else ("worker", caller)
        row: dict[str, Any] = {"id": name, "run_id": self.run_id, "task_id": task, "candidate_id": candidate}
        row |= {"node_id": node, "role": role, "step": 0, "name": "made/up", "request_hash": request, "reply": reply}
        row |= {"setup": key.setup, "last_turn": key.last_turn, "context": '{"seed":null,"sample":[0,0]}'}
        row |= {"source_call_id": payer, "source_run_id": self.run_id} if payer != name else {}
        yield tables.Booking(**row, prompt_tokens=300 + 7 * version, completion_tokens=50, cost_usd=0.0004)

    def candidate(self, task: str, number: int, size: int, is_right: bool, **more: Any) -> Iterator[tables.Row]:
        """With its nodes' calls. Only its last node differs from that of the candidate before."""
        name, nodes = f"{task}-{number}", workflow(size, number)["nodes"]
        runs = []
        for position, node in enumerate(nodes):
            yield from self.call(task, name, node["id"], number * (node is nodes[-1]))
            own = {"node_id": node["id"], "position": position, "role": node["role"], "verdict": None, "error": None}
            runs.append(
                own | {"inherited": number > 0 and node is not nodes[-1], "output": self._keys[task, node["id"]][1]}
            )
        row: dict[str, Any] = dict.fromkeys(tables.Candidate.model_fields)
        row |= {"id": name, "run_id": self.run_id, "task_id": task, "round": number, "status": "completed"}
        row |= {"dropped": "[]", "findings": "[]", "valid": True, "nodes": json.dumps(runs)}
        row |= {"workflow": json.dumps({"nodes": nodes}), "metrics": metrics(is_right)}
        row |= {"output": json.dumps({"answer": "yes" if is_right else "no"})}
        yield tables.Candidate.model_construct(**row | more)


def workflow(size: int, version: int) -> dict[str, Any]:
    ids = [f"agent{number}" for number in range(size)]
    told = [*["Find the facts."] * (size - 1), f"Answer by rule {version}."]
    nodes = [
        {"id": ids[n], "role": "critic", "instruction": told[n], "inputs": ids[:n][-1:], "tools": []}
        for n in range(size)
    ]
    return {"nodes": nodes}


def metrics(is_right: bool) -> str:
    return json.dumps(dict.fromkeys(["em", "f1"], float(is_right)))


def large_run() -> Iterator[tables.Row]:
    made = MadeUpRun("run")
    yield made.run("inherit")
    for position in range(TASKS):
        task, is_right = f"t{position}", made.random.random() < 0.6
        yield made.task(position, "completed", candidate_id=f"{task}-{CANDIDATES - 1}", metrics=metrics(is_right))
        for number in range(CANDIDATES):
            judged: dict[str, Any] = {"score": made.random.randint(20, 95), "critique": made.text(30)}
            origin = (
                {"origin": "refinement", "parent_id": f"{task}-{number - 1}"} if number else {"origin": "synthesis"}
            )
            yield from made.candidate(task, number, 4, is_right, **judged, **origin)
            for role in ("meta", "judge"):
                yield from made.call(task, f"{task}-{number}", role, number)


def large_search(val: int) -> Iterator[tables.Row]:
    """No team is raced out, so each runs on all of the `val` validation rows."""
    made = MadeUpRun("search")
    yield made.run("optimize", rows={"train": ROWS - val, "val": val, "test": 0}, metric="em")
    hardness, teams = [made.random.random() for _ in range(val)], list[dict[str, Any]]()
    for number in range(TEAMS):
        name, leaders = f"team{number}", sorted(teams, key=lambda team: team["val_metric"])[-3:]
        parent: dict[str, Any] = made.random.choice(leaders) if leaders else {"id": None, "val_metric": 0.5}
        skill = parent["val_metric"] + made.random.gauss(0, 0.03)
        right = [hard + made.random.gauss(0, 0.03) < skill for hard in hardness]
        yield from made.call("", name, "meta", number)
        for position, is_right in enumerate(right):
            yield from made.candidate(f"t{position}", number, 2, is_right, origin="team")
            scored: dict[str, Any] = {"team_id": name, "split": "val", "metric": float(is_right), "feedback": None}
            yield tables.Evaluation.model_construct(id=f"t{position}-{number}", run_id=made.run_id, **scored)
        team: dict[str, Any] = {"id": name, "parent_id": parent["id"], "round": number, "val_metric": fmean(right)}
        team |= {"origin": "refinement", "edit": '{"op":"rewrite","node":"agent1"}'} if number else {"origin": "first"}
        teams.append(team | {"workflow": json.dumps(workflow(2, number)), "tokens_per_task": 700 + 7 * number})
    best = max(teams, key=lambda team: team["val_metric"])
    for team in teams:
        yield tables.Team(**team, run_id=made.run_id, status="validated", dropped="[]", selected=team is best)
    yield from (made.task(position, "train") for position in range(val, ROWS))
    for position in range(val):
        yield made.task(position, "completed", candidate_id=f"t{position}-{best['round']}", metrics=metrics(True))


def write(path: Path, rows: Iterator[tables.Row]) -> None:
    with Store(path, create=True) as store:
        while batch := list(islice(rows, 4000)):
            Records(store).put(*batch)


def browser_cpu() -> float:
    return sum(sum(child.cpu_times()[:4]) for child in psutil.Process().children(recursive=True))


def timed(step: Callable[[], object], page: Page, drawn: str) -> tuple[float, float, float]:
    """Seconds until the selector is drawn: on the clock, of this process's CPU, and of the browser's."""
    browser, own, wall = browser_cpu(), time.process_time(), time.perf_counter()
    step()
    page.wait_for_selector(drawn, timeout=120_000)
    return time.perf_counter() - wall, time.process_time() - own, browser_cpu() - browser


def walk(page: Page, address: str, is_search: bool) -> Iterator[tuple[str, tuple[float, float, float]]]:
    page.goto("about:blank")
    yield "the run", timed(lambda: page.goto(address), page, "a.task")
    if is_search:
        yield "then a team", timed(lambda: page.locator(".edit a").last.dispatch_event("click"), page, ".graph")
    yield "then a task", timed(lambda: page.locator("a.task").first.dispatch_event("click"), page, ".candidate")


def measure(page: Page, label: str, address: str, run_id: str, times: int) -> None:
    walks = [dict(walk(page, f"{address}#run={run_id}", run_id == "search")) for _ in range(times)]
    for step in walks[0]:
        wall, server, browser = map(median, zip(*(each[step] for each in walks), strict=True))
        print(f"  {label:<7}{step:<12} {wall:5.2f} s; CPU: {server:.2f} s Python, {browser:.2f} s browser", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keep the stores here, and use those that it has")
    parser.add_argument("--times", type=int, default=5, help="give the median of so many openings")
    parser.add_argument("--val", type=int, default=USUAL_VAL[1], help="the search's validation rows")
    parser.add_argument("--only", choices=["run", "search"])
    parser.add_argument("--no-report", action="store_true", help="time only `ui`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"]).new_page()
        stores = {"run": ("run", large_run()), "search": (f"search-{options.val}", large_search(options.val))}
        for run_id in [options.only] if options.only else stores:
            name, rows = stores[run_id]
            if not (path := (options.folder or Path(scratch)) / f"{name}.duckdb").exists():
                write(path, rows)
            with Store(path) as store:
                [(calls,)] = store.sql("SELECT count(*) FROM calls").rows
            print(f"The {run_id}: {calls:,} calls, {path.stat().st_size / 1e6:.0f} MB", flush=True)
            with Viewer(path) as viewer:
                threading.Thread(target=viewer.serve_forever, daemon=True).start()
                measure(page, "ui", viewer.url, run_id, options.times)
                viewer.shutdown()
            if not options.no_report:
                started = time.process_time()
                with Store(path) as store:
                    size = (out := Path(scratch, "report.html")).write_text(report(store, [run_id]), "utf-8")
                print(f"  report of {size / 1e6:.1f} MB, written in {time.process_time() - started:.0f} s of CPU")
                measure(page, "report", out.as_uri(), run_id, options.times)


if __name__ == "__main__":
    main()
