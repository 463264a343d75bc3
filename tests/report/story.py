"""One store with a run in each state that the viewer must show, made once by a scripted model."""

import csv
import io
import json
import threading
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from experiments import planted_model
from inherit_mas import Team
from inherit_mas.cli import main
from inherit_mas.optimizer import propose
from inherit_mas.report.viewer.server import Viewer
from inherit_mas.testing import Fail, Say, ScriptedModel
from inherit_mas.testing.prompts import agent, usual, verdict
from inherit_store import Store
from inherit_store.records import Records
from inherit_store.tables import Run
from tests.benchmarks import test_workbench as workbench
from tests.extensions.test_review import compound, reviewing, split
from tests.support import PAPER_FLAGS

MODEL = "scripted/story"
MARKUP = "</script><img src=x onerror='window.struck=1'><b id=struck>bold</b>"
HOSTILE = "hostile/1 & #2?"
QUESTIONS = {
    HOSTILE: f"Where was polonium found? {MARKUP}",
    "plain": "Which river flows through Madrid?",
    "long": "Which is higher? " + "Kilimanjaro or Mont Blanc, and by how much? " * 40 + "W" * 300,
}
EIGHT = [
    agent("planner", "Split the question into the facts that it needs."),
    agent("researcher", "Find the first fact and quote its sentence.", ["search"], [1]),
    agent("researcher", "Find the second fact and quote its sentence.", ["search"], [1]),
    agent("researcher", f"Look for anything else. {MARKUP}", ["search"]),
    agent("critic", "Say what the reports leave open.", reads=[2, 3]),
    agent("verifier", "Check each quotation against its source.", ["search"], [1, 5]),
    agent("critic", "Argue against the likely answer.", reads=[4]),
    agent("integrator", "Answer from the reports.", reads=[2, 6, 7]),
]
HEBREW = "מהי בירת צרפת (France) בשנת 2024?"
LONG_NAMES = [f"regulatory_compliance_and_WWWWWWWWWWWWWWWW_reviewer_{side}" for side in ("east", "west")]
LONG_INSTRUCTION = "\n".join(f"Rule {n}: " + "weigh the evidence with care, " * 8 + "then {}." for n in range(14))
MAILS = [
    workbench.mail(f"person{n}@example.com", f"Dear colleague {n}, " + "please read this. " * 12) for n in range(5)
]


def evolving(asked):
    """Eight nodes; then one is dropped and one rewritten; then one is added. Markup is everywhere."""
    if asked.kind == "synthesis":
        return {"agents": EIGHT if "polonium" in asked.task else [agent("researcher", "Look it up.", ["search"])]}
    if asked.kind == "edit" and "polonium" in asked.task:
        edit = "rewrite verifier" if "critic2" in asked.section("Just dropped") else "feed verifier"
        instruction = "Check each date and quotation against a second source."
        return {"reason": MARKUP, "edit": edit, "tool": "search", "role": "planner", "instruction": instruction}
    if asked.kind == "judge":
        nodes = asked.schema["properties"]["verdicts"]["properties"]
        useless = {"critic2": "useless"} if "critic2" in nodes else {}
        return verdict(asked, asked.random().randint(20, 95), **useless) | {"critique": f"Unproven. {MARKUP}"}
    if asked.kind == "worker" and "higher" in asked.task:
        return Say("Cut off", finish="length")
    if asked.kind == "worker" and asked.schema:
        return {"answer": "Paris" if "polonium" in asked.task else "The Tagus", "supporting_facts": []}
    if asked.kind == "worker" and (asked.results or not asked.may_call):
        return f"Report {asked.random().randrange(1000)}: {MARKUP}\u202e"
    return None


def answering(asked):
    return {"answer": "Paris", "supporting_facts": []} if asked.kind == "worker" else None


def out_of_quota(asked):
    return Fail(429, "no credit", code="insufficient_quota") if "higher" in asked.task else answering(asked)


def dear_synthesis(asked):
    if asked.kind == "synthesis":
        team = {"agents": [agent("integrator", "Answer.")]}
        return Say(json.dumps(team), usage={"prompt_tokens": 49_900, "completion_tokens": 100})
    return Say(json.dumps(usual(asked)), usage={"prompt_tokens": 100, "completion_tokens": 26})


def stalling(asked):
    """No edit is valid and no score moves, so the fifth round is a restart."""
    if asked.kind == "synthesis":
        return {"agents": [agent("integrator", f"Answer, try {len(asked.prompt)}.")]}
    return {"edit": "nonsense"} if asked.kind == "edit" else verdict(asked, 10) if asked.kind == "judge" else None


def satisfied_coach(asked):
    return {"notes": {}, "stop": True} if "stop" in (asked.schema or {}).get("properties", {}) else None


def planning(asked):
    """Three bad tool calls and a good one, then a long plan whose last write is refused."""
    if not asked.results:
        bad = [("calendar_teleport", {}), ("calendar_search_events", "{broken")]
        return Say(calls=[*bad, ("calendar_search_events", {"time_min": "soon"}), ("calendar_search_events", {})])
    plan = [*MAILS, workbench.act("calendar.delete_event", event_id="00000099")]
    return {"reasoning": "So.", "actions": [action.model_dump() for action in plan]}


def sorting(asked):
    """Worked examples win some rows, and answering without reasoning loses the others."""
    if asked.kind == "worker" and "thought" in asked.task and "reasoning" in (asked.schema or {}).get("properties", {}):
        return {"reasoning": "So.", "answer": planted_model.label_of(asked.task)}
    return planted_model.script(asked)


@dataclass
class Story:
    """The store, and its runs' ids by name."""

    path: Path
    runs: dict[str, str]

    def __getitem__(self, name):
        return self.runs[name]

    def sql(self, query, *parameters):
        with Store(self.path) as store:
            return list(store.sql(query, parameters))

    def shown(self, name, *task):
        return json.loads(command("show", self[name], *task, "--store", self.path, "--json")[1])


def command(*arguments):
    """Its exit status, and what it printed."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            main(list(map(str, arguments)))
        except SystemExit as exit:
            return exit.code or 0, out.getvalue() or err.getvalue()


def write_inputs(folder):
    paragraphs = [["Polonium", [f"Polonium was found in Paris. {MARKUP}"]], ["Madrid", ["Its river."]]]
    gold = {"answer": "Paris", "supporting_facts": [["Polonium", 0]], "context": paragraphs}
    questions = [{"_id": name, "question": text} | gold for name, text in QUESTIONS.items()]
    (folder / "questions.json").write_text(json.dumps(questions))
    (folder / "one.csv").write_text("id,task\none,Say something.\n")
    (folder / "hebrew.csv").write_text(f"id,task,answer\nשאלה-1,{HEBREW},פריז (Paris)!\n", "utf-8")
    for ending in ("stop", "conclude"):
        nodes = [{"id": name, "role": "critic", "instruction": f"בדוק את {name}."} for name in LONG_NAMES]
        last = {"id": "writer", "role": "integrator", "instruction": LONG_INSTRUCTION.replace("{}", ending)}
        (folder / f"{ending}.json").write_text(json.dumps({"nodes": [*nodes, last | {"inputs": LONG_NAMES}]}))
    with (folder / "rows.csv").open("w", newline="") as file:
        parcels = [f"Parcel {n} needs {need}." for n, need in enumerate(["examples", "thought"] * 6)]
        csv.writer(file).writerows([("task", "answer"), *((text, planted_model.label_of(text)) for text in parcels)])
    for name, text in workbench.FILES.items():
        (path := folder / "office" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    workbench.write_tasks(folder / "office", "calendar", [[workbench.CANCEL]])


def tell(folder):
    write_inputs(folder)
    story = Story(folder / "story.duckdb", {})
    hotpot = ["run", "hotpotqa", "--data", "questions.json", "--stop-at", "never"]
    react = [*hotpot, "--method", "react"]
    one = ["run", "tasks", "--data", "one.csv"]
    hebrew = ["run", "tasks", "--data", "hebrew.csv", "--candidates", 1, "--workflow"]
    price = ["--price", f"{MODEL}=3,15"]

    with chdir(folder), ScriptedModel(name=MODEL) as model, Store(story.path, create=True) as store:

        def run(name, script, *arguments, status=0):
            model.script = script
            ran = command(
                *arguments, *PAPER_FLAGS * (arguments[0] == "run"), "--model", MODEL, "--store", story.path, "--json"
            )
            assert ran[0] == status, (name, ran)
            story.runs[name] = json.loads(ran[1])["run_id"]

        run("evolved", evolving, *hotpot, "--candidates", 3, "--no-restart", status=1)
        run("priced", answering, *react, *price, "--seed", 1)
        run("twin", answering, *react, *price, "--seed", 2)
        run("unfinished", out_of_quota, *react, "--seed", 3, "--concurrency", 1, status=3)
        run("over_budget", dear_synthesis, *one, "--candidates", 1, "--budget-tokens", 50_001, status=3)
        run("rescuer", dear_synthesis, *one, "--candidates", 1)
        run("stalled", stalling, *one, "--seed", 1)
        run("tacomas", satisfied_coach, *one, "--method", "tacomas", "--stop-at", "never")
        reviewing(model, ["Find the river and answer."], compound, split)
        run("reviewed", model.script, *one, "--review", "--candidates", 1, "--seed", 2)
        run("plan", planning, "run", "workbench", "--data", "office", "--domains", "calendar", "--method", "react")
        run("removed", None, *hebrew, "stop.json")
        run("killed", None, *hebrew, "stop.json")
        run("hebrew", lambda asked: asked.schema and {"answer": "ליון (Lyon)!"}, *hebrew, "conclude.json")
        with patch.object(propose, "FREE_EDITS", ("nearest {last}", "direct")):  # a winner, and a cheaper child
            shape = ["--val", 0.4, "--seed", 2, "--rounds", 2]
            run("search", sorting, "optimize", "tasks", "--data", "rows.csv", *shape, *price)
        with Team.load("team.json", store=store) as team:
            team.run("Parcel 99 needs thought.")
        [(story.runs["served"],)] = store.sql("SELECT run_id FROM runs WHERE method = 'serve'").rows

        assert command("gc", story["removed"], "--store", story.path)[0] == 0
        # A run that is stored as running while no process holds it has been killed.
        row = Records(store).get(Run, [story["killed"]])[story["killed"]]
        Records(store).put(Run.model_validate(row, update={"status": "running"}))
    return story


@contextmanager
def serving(path, store_flag=""):
    with Viewer(path, store_flag=store_flag) as viewer:
        threading.Thread(target=viewer.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield viewer
        finally:
            viewer.shutdown()
