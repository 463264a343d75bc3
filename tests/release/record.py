"""Writes `store.duckdb.xz` and `released.json`. It runs on a checkout of the release, never on today's code:

git worktree add ../release 522e746
PYTHONPATH=../release:../release/store python tests/release/record.py
"""

import json
import lzma
import tempfile
from contextlib import chdir
from pathlib import Path

import program
import surface
from inherit_mas.settings import Settings

from inherit_store import Store
from tests.scripted import Fail, Scripted

HERE = Path(__file__).resolve().parent


def script(asked):
    if asked.kind == "worker" and asked.schema and "actions" in asked.schema["properties"]:
        return {"answer": "Refunded.", "actions": [{"tool": "refund", "arguments": {"order": 7, "amount": 17}}]}
    return None


def make_runs(server, model, store):
    def run(arguments):
        return json.loads(surface.printed(*arguments, *model, "--store", store, "--json"))

    finished = run(program.FINISHED)
    server.script, refunded = script, []
    result = program.refund_an_order(refunded, model=program.MODEL, api_base=server.url, store=store)
    assert result.apply() and refunded == [(7, 17)]
    known = {asked.section("Task") for asked in server.requests}
    server.script = lambda asked: Fail(503) if asked.kind == "edit" and asked.section("Task") not in known else None
    stopped = run(program.STOPPED)
    assert (finished["status"], stopped["status"], stopped["completed"]) == ("completed", "stopped", 1)
    server.script = None
    return {"finished": finished["run_id"], "python": result.run_id, "stopped": stopped["run_id"]}


def record(server, folder):
    store, model = folder / "inherit.duckdb", ["--model", program.MODEL, "--api-base", server.url]
    runs = make_runs(server, model, store)
    (HERE / "store.duckdb.xz").write_bytes(lzma.compress(store.read_bytes(), preset=9))
    with Store(store) as opened:
        facts = {"columns": list(surface.columns(opened)), "contents": list(surface.contents(opened))}
    facts |= {
        "names": surface.names(),
        "parameters": surface.parameters(),
        "required_parameters": surface.required_parameters(),
        "settings": Settings.model_fields,
        "commands_and_flags": surface.commands_and_flags(),
        "routes": surface.routes(runs),
        "json_keys": surface.json_keys(runs, model),
    }
    with chdir(folder):
        released = {"runs": runs, "api_base": server.url} | {kind: sorted(set(found)) for kind, found in facts.items()}
    (HERE / "released.json").write_text(json.dumps(released, indent=1) + "\n")


if __name__ == "__main__":
    with Scripted() as scripted, tempfile.TemporaryDirectory() as scratch:
        record(scripted, Path(scratch))
