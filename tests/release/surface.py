"""Describes what users can rely on, as lists of facts. It runs unchanged on the last release and on today's code."""

import dataclasses
import hashlib
import inspect
import io
import json
import re
import threading
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import httpx

import inherit_mas
import inherit_mas.methods
import inherit_mas.testing
import inherit_store
from inherit_mas.cli import main
from inherit_mas.report.viewer.server import Viewer

ROUTES = [("GET", name) for name in ("", "stamp", "starters", "runs", "run", "task", "compare")]
ROUTES += [("POST", "sql"), ("POST", "csv")]
SEARCH_ROUTES = [("GET", "team"), ("GET", "team-file")]
ONLY_RETURNED = (inherit_mas.Batch, inherit_mas.Optimized, inherit_mas.Result, inherit_mas.methods.Candidate)
ONLY_RETURNED += (inherit_mas.methods.TaskContext,)


def printed(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err, suppress(SystemExit):
        main(list(map(str, arguments)))
    assert out.getvalue(), (arguments, err.getvalue())
    return out.getvalue()


def public_objects():
    """Each exported name, and each member that our own code gives an exported class."""
    found = {}
    for package in (inherit_mas, inherit_mas.methods, inherit_mas.testing, inherit_store):
        for name in package.__all__:
            found[path := f"{package.__name__}.{name}"] = value = getattr(package, name)
            for owner in getattr(value, "__mro__", ()):
                if owner.__module__.startswith("inherit_"):
                    members = {*vars(owner), *inspect.get_annotations(owner)}
                    found |= {f"{path}.{m}": getattr(value, m, None) for m in members if _is_public(m)}
    return found


def _is_public(member):
    protocols = ("__enter__", "__exit__", "__iter__", "__len__", "_repr_html_")
    return member in protocols or not member.startswith(("_", "model_"))


def names():
    objects = public_objects()
    classes = {path: value for path, value in objects.items() if inspect.isclass(value)}
    kinds = [f"{a} is a {b}" for a in classes for b in classes if a != b and issubclass(classes[a], classes[b])]
    return [*objects, *kinds, *(f"{path} is async" for path in objects if inspect.iscoroutinefunction(objects[path]))]


def callables():
    """The functions and methods, and the classes that users construct."""
    return {
        path: value
        for path, value in public_objects().items()
        if inspect.isfunction(value) or inspect.ismethod(value) or _is_constructed(value)
    }


def _is_constructed(value):
    if not inspect.isclass(value) or value in ONLY_RETURNED:
        return False
    has_fields = dataclasses.is_dataclass(value) or hasattr(value, "model_fields")
    return has_fields or value in (inherit_store.Store, inherit_mas.testing.ScriptedModel)


def parameters():
    for path, value in callables().items():
        for position, parameter in enumerate(inspect.signature(value).parameters.values()):
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                yield f"{path}: any {parameter.kind.description} argument"
                continue
            if parameter.kind is not parameter.KEYWORD_ONLY:
                yield f"{path}: {parameter.name} at {position}"
            if parameter.kind is not parameter.POSITIONAL_ONLY:
                yield f"{path}: {parameter.name} by name"


def required_parameters():
    """Unlike the other lists, this one may only shrink."""
    for path, value in callables().items():
        for parameter in inspect.signature(value).parameters.values():
            if parameter.default is parameter.empty and "variadic" not in parameter.kind.description:
                yield f"{path}: {parameter.name}"


def commands_and_flags(*command):
    text = printed(*command, "--help")
    yield (name := " ".join(["inherit-mas", *command]))
    for column in re.findall(r"^  (-\S.*?)(?:  |$)", text, re.MULTILINE):
        yield from (f"{name} {flag}" for flag in re.findall(r"(?<!\S)--?[a-z][\w-]*", column))
    if "COMMAND" in text.splitlines()[0]:
        for child in re.findall(r"^  ([a-z]+)  ", text, re.MULTILINE):
            yield from commands_and_flags(*command, child)


def json_keys(runs, model):
    """In a folder with the released store. What only reads comes first, so that it sees the same rows every time."""
    Path("notes").mkdir()
    Path("notes/a.txt").write_text("Vienna lies on the Danube.")
    step = {"tool": "sql", "prompt": "Count the orders.", "depends_on": []}
    Path("plan.json").write_text(json.dumps({"query": "How many?", "tools": {"sql": "Counts."}, "steps": [step]}))
    Path("predictions.json").write_text(printed("export", "predictions", runs["finished"]))
    with inherit_store.Store() as store:
        last = """SELECT candidate_id, node_id FROM node_runs n JOIN candidates USING (run_id, candidate_id)
                  WHERE run_id = ? AND n.inherited = ? ORDER BY round DESC, node_id DESC LIMIT 1"""
        (live,), (inherited,) = (store.sql(last, [runs["finished"], flag]) for flag in (False, True))
    once = [*model, "--candidates", 1]
    commands = {
        "runs": [],
        "sql": ["SELECT 1 AS one"],
        "show": [runs["finished"], "example-1"],
        "why, live": [live["candidate_id"], live["node_id"]],
        "why, inherited": [inherited["candidate_id"], inherited["node_id"]],
        "audit": [runs["finished"]],
        "compare": [runs["finished"], runs["stopped"], "--common"],
        "check": [],
        "gc": [runs["python"], "--dry-run"],
        "score": ["example", "predictions.json"],
        "index": ["notes"],
        "audit, verified": [runs["finished"], "--verify", 1],
        "resume": [runs["finished"]],
        "run": ["example", "--limit", 1, *once],
        "solve": ["Name a river.", *once],
        "review": ["plan.json", "--reference", "plan.json", "--no-revise", *model],
    }
    if search := runs.get("search"):
        commands = {"show, search": [search], "audit, search": [search]} | commands
        commands["optimize"] = ["tasks", "--data", "rows.csv", "--rounds", 1, "--out", "found.json", *model]
    for label, arguments in commands.items():
        reply = json.loads(printed(label.partition(",")[0], *arguments, "--json"))
        yield from (f"{label}: {path}" for path in _key_paths(reply))


def _key_paths(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from _key_paths(item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith(".received"):  # which is whatever the model replied
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _key_paths(item, f"{path}.{key}")


def routes(runs):
    asked = [(route, {"run": runs["finished"], "task": "example-1"}) for route in ROUTES]
    if search := runs.get("search"):
        with inherit_store.Store() as store:
            ((team,),) = store.sql("SELECT team_id FROM teams WHERE selected AND run_id = ?", [search]).rows
        asked += [(route, {"run": search, "team": team}) for route in SEARCH_ROUTES]
    with Viewer(Path("inherit.duckdb")) as viewer, httpx.Client(base_url=viewer.url, trust_env=False) as client:
        threading.Thread(target=viewer.serve_forever, args=[0.01], daemon=True).start()
        try:
            for (method, name), subject in asked:
                reply = client.request(method, name, params=subject, content="FROM runs" if method == "POST" else None)
                yield f"{method} /{name}: {reply.status_code} {reply.headers['Content-Type']}"
        finally:
            viewer.shutdown()


def columns(store):
    for (view,) in store.sql("SHOW TABLES").rows:
        for name, kind, *_ in store.sql(f"DESCRIBE {view}").rows:
            yield f"{view}.{name} is {kind.partition('(')[0]}"


def contents(store):
    """A hash of each column's values, in any order."""
    for (view,) in store.sql("SHOW TABLES").rows:
        table = store.sql(f"FROM {view}")
        for name in table.columns:
            values = sorted(json.dumps(row[name], sort_keys=True) for row in table)
            yield f"{view}.{name}: {len(values)} values, {hashlib.sha256(str(values).encode()).hexdigest()[:12]}"


def bodies(requests):
    """What a scripted model was sent, but for the ids of tool calls, which it draws at random."""
    return json.loads(re.sub(r"call_[0-9a-f]{16}", "call", json.dumps([asked.body for asked in requests])))
