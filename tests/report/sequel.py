"""A second store, with runs that have confidence, read nodes and recall, and searches with labels and stages."""

import json
from contextlib import chdir

from pydantic import BaseModel

from inherit_mas import evolve_many, optimize
from inherit_mas.testing import ScriptedModel
from inherit_mas.testing.prompts import verdict
from inherit_store import Store
from tests.optimizer.tickets import knowing, tickets, truth, unsure_of_the_hard
from tests.report.story import Story, command

QUESTION = "Who founded the employer of the sailor Ansa Berg?"
PARAGRAPHS = [
    ["Ansa Berg", ["The sailor Ansa Berg has Harbour Guild as her employer."]],
    ["Harbour Guild", ["Harbour Guild dates from Oda Lind."]],
    *([f"Sailor {n}", [f"Who founded the employer of sailor {n} is unknown."]] for n in range(8)),
]


class Parcel(BaseModel):
    kind: str
    size: str


def reading(asked):
    """It changes its answer once it has read the second paragraph."""
    if asked.kind == "worker" and asked.schema:
        return {"answer": "Oda Lind" if "Oda Lind" in asked.prompt else "Nobody", "supporting_facts": []}
    return None


def blaming(asked):
    if asked.kind == "judge":
        return verdict(asked, 40) | {"defect": "It guessed.", "at_fault": "integrator"}
    return {"answer": "ab c"} if asked.kind == "worker" else None


def confusing(asked):
    return {"answer": truth(asked.task).replace("billing", "faults")} if asked.kind == "worker" else None


def tell(folder):
    story = Story(folder / "sequel.duckdb", {})
    with chdir(folder), ScriptedModel() as model, Store(story.path, create=True) as store:

        def run(name, script, *arguments):
            model.script = script
            status, printed = command("run", *arguments, "--model", model.name, "--store", story.path, "--json")
            assert status == 0, printed
            story.runs[name] = json.loads(printed)["run_id"]

        def call(name, script, function, rows, **settings):
            model.script = script
            story.runs[name] = function(rows, model=model.name, store=store, progress=False, seed=0, **settings).run_id

        golds, ends = ["Oda Lind", "Nobody", "Oda Lind", "Else"], ["", " Say.", " Tell.", " ." * 600 + " postscript"]
        common = {"supporting_facts": [["Ansa Berg", 0]], "context": PARAGRAPHS}
        questions = [{"_id": str(n), "question": QUESTION + ends[n], "answer": golds[n]} | common for n in range(4)]
        (folder / "questions.json").write_text(json.dumps(questions))
        run("followed", reading, "hotpotqa", "--data", "questions.json", "--candidates", 3)
        (folder / "one.csv").write_text("id,task,answer\n0,Spell it.,abc\n")
        paper = ["--no-free-edits", "--no-confidence", "--candidates", 2]
        run("tied", blaming, "tasks", "--data", "one.csv", *paper)
        for name, whose in (("recalled", "nadia"), ("recalling", "sofia")):
            rows = [{"id": "0", "task": f"Count the open orders of {whose}"}]
            call(name, lambda a: {"answer": "12"} if a.kind == "worker" else None, evolve_many, rows, recall=True)

        call("confused", confusing, optimize, tickets(12), val=tickets(16, 1), test=tickets(8, 2), rounds=0)
        parcels = [{"task": f"Parcel {n}", "answer": {"kind": "box", "size": f"s{n}"}} for n in range(10)]
        call("fields", lambda _: {"kind": "box", "size": "s99"}, optimize, parcels, output=Parcel, rounds=0)
        held_out = {"val": tickets(30, 1), "test": tickets(10, 2), "rounds": 1}
        call("cascade", knowing, optimize, tickets(40), embeddings=model.name, **held_out)
        with ScriptedModel(logprobs=True) as model:
            held_out |= {"val": tickets(70, 1), "rounds": 0}
            call("abstaining", unsure_of_the_hard, optimize, tickets(20), min_precision=0.9, **held_out)
    return story
