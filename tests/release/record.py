"""Writes a release's folder. It runs on a checkout of the last release, never on today's code:

git worktree add ../release b6c1c78
PYTHONPATH=../release:../release/store python tests/release/record.py b6c1c78

The folder of an earlier release was written by this script as it was then, and never changes.
"""

import csv
import json
import lzma
import re
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import program
import surface

import inherit_mas
from experiments import planted_model
from inherit_mas.core.settings import Settings
from inherit_mas.testing import ScriptedModel
from inherit_store import Store
from tests.scripted import Fail, Scripted


def script(asked):
    if asked.kind == "worker" and asked.schema and "actions" in asked.schema["properties"]:
        return {"answer": "Refunded.", "actions": [{"tool": "refund", "arguments": {"order": 7, "amount": 17}}]}
    return None


def run(command, model):
    return json.loads(surface.printed(*command, *model, "--json"))


def make_runs(server, model):
    finished = run(program.FINISHED, model)
    server.script, refunded = script, []
    result = program.refund_an_order(refunded, model=program.MODEL, api_base=server.url)
    assert result.apply() and refunded == [(7, 17)]
    known = {asked.section("Task") for asked in server.requests}
    server.script = lambda asked: Fail(503) if asked.kind == "edit" and asked.section("Task") not in known else None
    stopped = run(program.STOPPED, model)
    assert (finished["status"], stopped["status"], stopped["completed"]) == ("completed", "stopped", 1)
    return {"finished": finished["run_id"], "python": result.run_id, "stopped": stopped["run_id"]}


def make_runs_on_rows(server, model):
    with Path("rows.csv").open("w", newline="") as file:
        rows = planted_model.rows(40)
        csv.writer(file, lineterminator="\n").writerows([rows[0], *(row.values() for row in rows)])
    server.script = None
    own_rows = run(program.OWN_ROWS, model)
    server.script = planted_model.script
    search = run(program.SEARCH, model)
    assert own_rows["status"] == search["status"] == "completed"
    assert "nearest" in Path("team.json").read_text("utf-8")
    return {"own rows": own_rows["run_id"], "search": search["run_id"]}


def use_teams(server):
    """The store is written through litellm. The requests are those that a scripted model is shown, as in the tests."""
    server.script = program.worker_script
    found = program.find_a_team("typed-team.json", model=program.MODEL, api_base=server.url)
    outputs = program.serve(api_base=server.url, store="inherit.duckdb")
    with (
        ScriptedModel(program.worker_script, name=program.MODEL) as model,
        ScriptedModel(program.worker_script, name=program.CHEAP_MODEL) as cheap,
    ):
        cheap.requests = model.requests
        assert program.serve(api_base=server.url) == outputs
    server.script = None
    return {"found": found, "served": {"outputs": outputs, "requests": surface.bodies(model.requests)}}


def promised(facts):
    """Of a class for methods and tests, only the members that the release's reference lists are public."""
    reference = (Path(inherit_mas.__file__).parents[1] / "docs/reference.md").read_text("utf-8")
    sections = {section.partition("\n")[0]: section for section in reference.split("\n### ")}
    for fact in facts:
        member = re.match(r"inherit_mas\.(?:methods|testing)\.(\w+)\.([a-z]\w*)", fact)
        if not member or re.search(rf"[`.]{member[2]}\b", sections[member[1]]):
            yield fact


def record(server, folder):
    model = ["--model", program.MODEL, "--api-base", server.url]
    runs = make_runs(server, model) | make_runs_on_rows(server, model)
    released = {"runs": runs, "api_base": server.url} | use_teams(server)
    folder.mkdir(exist_ok=True)
    for name in ("rows.csv", "team.json", "typed-team.json"):
        shutil.copyfile(name, folder / name)
    (folder / "store.duckdb.xz").write_bytes(lzma.compress(Path("inherit.duckdb").read_bytes(), preset=9))
    with Store() as opened:
        facts = {"columns": list(surface.columns(opened)), "contents": list(surface.contents(opened))}
    facts |= {
        "names": promised(surface.names()),
        "parameters": promised(surface.parameters()),
        "required_parameters": surface.required_parameters(),
        "settings": [flag.field for flag in Settings.flags()],
        "commands_and_flags": surface.commands_and_flags(),
        "routes": surface.routes(runs),
        "json_keys": surface.json_keys(runs, model),
    }
    released |= {kind: sorted(set(found)) for kind, found in facts.items()}
    (folder / "released.json").write_text(json.dumps(released, indent=1) + "\n")


if __name__ == "__main__":
    destination = Path(__file__).resolve().with_name(sys.argv[1])
    with Scripted() as scripted, tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        record(scripted, destination)
