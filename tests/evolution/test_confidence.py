"""Free edits, confidence and the choice of a winner, through the public API."""

import random
from pathlib import Path

import pytest
from pydantic import BaseModel

from inherit_mas import Environment, Finding, Node, Store, Task, Tool, Workflow, evolve, evolve_many, optimize, tool
from inherit_mas.core.environment import CitationFinding
from inherit_mas.report.why import explain_node
from inherit_mas.testing import Say, ScriptedModel
from inherit_mas.testing.prompts import verdict
from inherit_mas.testing.replies import instance

SOLO = Workflow(nodes=(Node(id="last", role="integrator", instruction="Answer."),))
QUESTION = "Which river runs past the birthplace of the painter of Blue Barn?"
NOTES = {
    "Blue Barn": "Blue Barn is a picture by a painter whose birthplace is Oakford.",
    "Oakford": "Oakford is a town on the Wend.",
    **{f"Barn {n}": f"The painter of barn {n} runs past a blue river at his birthplace." for n in range(6)},
}


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("notes.md").write_text("\n\n".join(f"# {title}\n\n{text}" for title, text in NOTES.items()))
    with ScriptedModel(logprobs=True) as scripted:
        yield scripted


def answering(model, answers, support=None, scores=None, **given):
    """Evolve with a model that gives these answers in turn, and these probabilities and scores for each."""
    left, edits = iter(answers), iter(range(99))

    def script(asked):
        said = next((answer for answer in answers if f'"{answer}"' in asked.section("Output")), None)
        if asked.kind == "worker":
            return {"answer": next(left)}
        if asked.kind == "yes_no":
            return support[said]
        if asked.kind == "judge":
            return verdict(asked, (scores or {}).get(said, 50))
        return {"reason": "Why not.", "edit": "rewrite last", "instruction": f"Try {next(edits)}."}

    model.script, model.logprobs = script, support is not None
    given = {"workflow": SOLO, "store": ":memory:", "candidates": max(2, len(answers)), "restart": False} | given
    return evolve("Name the city.", model=model.name, **given)


def kinds(model):
    return [asked.kind for asked in model.requests]


@pytest.mark.parametrize("support", [None, {"Vienna": 0.969, "vienna.": 0.969}])
def test_a_task_that_is_sure_stops_and_pays_for_no_diagnosis(model, support):
    result = answering(model, ["Vienna", "vienna."], support, candidates=5)
    assert [kind for kind in kinds(model) if kind != "yes_no"] == ["worker", "worker"]
    assert [(c["origin"], c["selected"], c["score"]) for c in result.lineage] == [
        ("given", True, None),
        ("free_edit", False, None),
    ]
    assert result.lineage[0]["signals"] == {"checks": 1, "agreement": 1} | ({"support": 0.969} if support else {})
    assert result.confidence == result.lineage[0]["confidence"] == pytest.approx(0.749 if support else 1, abs=0.001)


def test_agreement_that_the_model_does_not_believe_is_diagnosed(model):
    answering(model, ["Vienna", "Vienna", "Vienna"], {"Vienna": 0.4})
    assert kinds(model).count("edit") == 1


@pytest.mark.long
@pytest.mark.parametrize(
    ("support", "winner"),
    [
        ({"Graz": 0.9, "Linz": 0.999}, "Linz"),
        ({"Graz": 0.999, "Linz": 0.9}, "Graz"),
        ({"Graz": 0.9, "Linz": 0.93}, "Graz"),
    ],
)
def test_a_second_opinion_wins_only_by_a_clear_margin(model, support, winner):
    result = answering(model, ["Graz", "Linz"], support, {"Linz": 60 if support["Linz"] == 0.93 else 100})
    assert result.output == winner
    assert result.lineage[1]["reason"].startswith("It replaced" if winner == "Linz" else "It did not replace")


def test_without_probabilities_the_majority_wins(model):
    result = answering(model, ["Graz", "Linz", "Linz"], scores={"Graz": 90})
    assert (result.output, [c["confidence"] for c in result.lineage]) == ("Linz", [0, 0.5, 0.5])
    assert [c["selected"] for c in result.lineage] == [False, True, False]


def test_where_all_differ_and_nothing_else_is_known_the_judge_breaks_the_tie(model):
    assert answering(model, ["Graz", "Linz", "Wels"], scores={"Wels": 90}).output == "Wels"
    assert answering(model, ["Graz", "Linz", "Wels"], scores={"Wels": 60}).output == "Graz"


def test_a_long_text_is_left_to_the_judge(model):
    poor, good = "a word " * 20 + "poor", "a word " * 20 + "good"
    result = answering(model, [poor, good], {}, {poor: 40, good: 80})
    assert kinds(model) == ["worker", "judge", "edit", "worker", "judge"]
    assert (result.output, result.confidence) == (good, 0.8)


def test_the_users_own_judge_decides_alone(model):
    result = answering(model, ["Graz", "Graz", "Linz"], {}, judge=lambda city: 0.55 if city == "Linz" else 0.5)
    assert (result.output, result.confidence) == ("Linz", 0.55)
    assert set(kinds(model)) == {"worker", "edit"}


def test_each_addition_can_be_switched_off(model):
    result = answering(model, ["Graz", "Linz"], {}, {"Linz": 51}, free_edits=False, confidence=False)
    assert kinds(model) == ["worker", "judge", "edit", "worker", "judge"]
    assert (result.output, result.confidence) == ("Linz", None)


def test_what_the_checks_found_reaches_the_second_opinion(model):
    result = answering(
        model, ["Graz", "Linz"], check=lambda city: [Finding("warning", "too far south")] * (city == "Graz")
    )
    assert result.output == "Linz"
    assert "too far south" in next(asked for asked in model.requests[1:] if asked.kind == "worker").text


@pytest.mark.long
@pytest.mark.parametrize("logprobs", [False, True])
def test_two_outputs_with_the_same_warning_do_not_outvote_the_one_that_mends_it(model, logprobs):
    answers = iter(["Blue", "Blue", "Wend"])

    def script(asked):
        if asked.kind == "worker":
            return {"supporting_facts": [{"number": 1}], "answer": next(answers)}
        return 0.99 if asked.kind == "yes_no" else verdict(asked, 100)

    def check(answer):
        return [Finding("warning", "that is no river")] * (answer == "Blue")

    model.script, model.logprobs = script, logprobs
    given = {"docs": "notes.md", "workflow": SOLO, "model": model.name, "store": ":memory:", "candidates": 3}
    assert evolve(QUESTION, check=check, **given).output == "Wend"


@pytest.mark.long
@pytest.mark.parametrize(("second", "winner"), [("Graz", 1), ("Linz", 0)])
def test_a_fault_of_the_citations_chooses_between_equal_answers_and_not_between_others(model, second, winner):
    findings = iter([[CitationFinding("warning", "one source")], []])
    result = answering(model, ["Graz", second], {"Graz": 0.99, "Linz": 0.99}, check=lambda _: next(findings))
    assert [c["round"] for c in result.lineage if c["selected"]] == [winner]
    assert result.lineage[0]["signals"]["checks"] == 1


@pytest.mark.long
@pytest.mark.parametrize(("kind", "edits"), [(CitationFinding, 0), (Finding, 1)])
def test_a_fault_of_the_citations_is_worth_no_edit_once_the_judge_is_content(model, kind, edits):
    scores = {"Graz": 100, "Linz": 100, "Wels": 100}
    answering(model, list(scores), scores=scores, check=lambda _: [kind("warning", "one source")])
    assert kinds(model).count("edit") == edits


@pytest.mark.long
@pytest.mark.parametrize("docs", [None, "notes.md"])
@pytest.mark.parametrize("free_edits", [True, False])
def test_a_synthesized_single_agent_is_the_plain_one_unless_the_loop_is_the_papers(model, docs, free_edits):
    def script(asked):
        if asked.kind == "synthesis":
            single = instance(asked.schema["properties"]["team"]["anyOf"][0], asked.random())["single"]
            return {"team": {"single": single | {"tools": ["search"] if docs else []}}}

    model.script = script
    with Store(":memory:") as store:
        given = {"docs": docs, "model": model.name, "store": store, "candidates": 1}
        plain = evolve(QUESTION, method="react", **given)
        evolved = evolve(QUESTION, free_edits=free_edits, **given)
    assert evolved.ledger["inherited_tokens"] == (plain.ledger["spent_tokens"] if free_edits else 0)


@pytest.mark.long
def test_a_read_node_brings_what_the_first_paragraphs_mention_and_outweighs_confidence(model):
    def script(asked):
        if asked.kind == "worker":
            pick = {"source": "?", "fact": "", "number": 1}
            return {"supporting_facts": [pick], "answer": "Wend" if "on the Wend" in asked.prompt else "Blue"}
        return (0.6 if "Wend" in asked.section("Output") else 0.99999) if asked.kind == "yes_no" else None

    model.script = script
    with Store(":memory:") as store:
        given = {"docs": "notes.md", "workflow": SOLO, "model": model.name, "store": store, "candidates": 2}
        result = evolve(QUESTION, **given)
        nodes = store.sql(
            "SELECT kind, status FROM node_runs WHERE candidate_id = ?", [result.lineage[1]["candidate_id"]]
        )
        why = explain_node(store, result.lineage[1]["candidate_id"], "last")
        assert len(why["differences"]) == 1
        assert sorted(nodes.rows) == [["agent", "completed"], ["read", "completed"]]
    assert (result.output, result.lineage[1]["edit"]["op"]) == ("Wend", "follow")
    assert kinds(model)[:2] == ["worker", "worker"]
    assert [asked.prompt.count("notes.md #") for asked in model.requests[:2]] == [5, 4]


def test_a_read_node_with_nothing_new_is_skipped_and_changes_no_request(model):
    Path("notes.md").write_text("Oakford is a town on the Wend.")
    reader = Node(id="reader", kind="read", role="reader", instruction="Read on.")
    given = {"docs": "notes.md", "model": model.name, "candidates": 1}
    with Store(":memory:") as store:
        evolve("Where is Oakford?", workflow=SOLO, store=store, **given)
        flow = Workflow(nodes=(reader, SOLO.output.but(inputs=("reader",))))
        assert evolve("Where is Oakford?", workflow=flow, store=store, **given).ledger["spent_tokens"] == 0
        assert store.sql("SELECT status FROM node_runs WHERE kind = 'read'").rows == [["skipped"]]


@pytest.mark.long
def test_a_search_tries_the_read_node_first(model):
    model.script = lambda asked: {"supporting_facts": [], "answer": "Wend" if "on the Wend" in asked.prompt else "Blue"}
    rows = [{"task": f"{QUESTION} ({n})", "answer": "Wend"} for n in range(12)]
    found = optimize(rows, docs="notes.md", output=str, workflow=SOLO, model=model.name, store=":memory:", rounds=1)
    assert [node.kind for node in found.team.workflow.nodes] == ["read", "agent"]
    assert found.team.run(QUESTION) == "Wend"


def order(number: int) -> str:
    """Look an order up."""
    return f"Order {number} is for customer C7."


def customer(id: str) -> str:
    """Look a customer up."""
    return f"{id} lives in Graz."


class Where(BaseModel):
    answer: str


class Orders(Environment):
    output = Where

    def tasks(self):
        return [Task("1", "Where does order 1 go?")]

    def tools(self, task):
        return [Tool.of(order)]

    def further_reads(self, task, observations):
        return [(Tool.of(customer), {"id": "C7"}) for seen in observations if "C7" in seen.result]


def test_what_an_agent_looked_up_is_inherited_and_followed_up_and_its_answer_is_not_passed_on(model):
    def script(asked):
        if asked.kind == "worker" and "C7" not in asked.text:
            return Say(calls=[("order", {"number": 1})])
        return {"answer": "Graz" if "lives in" in asked.text else "Atlantis"} if asked.kind == "worker" else 0.999

    model.script = script
    flow = SOLO.with_nodes([SOLO.output.but(tools=("order",))])
    [result] = evolve_many(Orders(), workflow=flow, model=model.name, store=":memory:", progress=False)
    workers = [asked for asked in model.requests if asked.kind == "worker"]
    assert [c["edit"] and c["edit"]["op"] for c in result.lineage] == [None, "follow", "second_opinion"]
    assert (result.output.answer, len(workers)) == ("Graz", 4)
    assert result.lineage[1]["tokens"]["inherited"] == workers[0].tokens + workers[1].tokens
    assert all("customer C7" in asked.prompt and "Atlantis" not in asked.text for asked in workers[2:])


@tool(writes=True)
def refund(order: int, note: str) -> str:
    """Refund an order."""
    return "done"


@pytest.mark.long
@pytest.mark.parametrize(
    ("first", "second", "agreement"),
    [([1, 2], [2, 1], 1), ([1, 2], [1, 3], 0), ([1], [1, 2], 0), ([1], [], 0), ([], [], None)],
)
def test_plans_agree_by_their_writes_and_doing_nothing_is_no_evidence(model, first, second, agreement):
    plans = iter([first, second])

    def script(asked):
        if asked.kind == "worker":
            actions = [{"tool": "refund", "arguments": {"order": n, "note": "Lost."}} for n in next(plans)]
            return {"answer": "Done.", "actions": actions}
        return {"edit": "rewrite last", "instruction": "Again."} if asked.kind == "edit" else None

    model.script, model.logprobs = script, False
    result = evolve("Refund them.", tools=[refund], workflow=SOLO, model=model.name, store=":memory:", candidates=2)
    assert result.lineage[0]["signals"].get("agreement") == agreement
    assert not any("There are no tools" in asked.system for asked in model.requests if asked.kind == "judge")


@pytest.mark.long
@pytest.mark.parametrize("seed", range(4))
def test_a_shorter_run_is_a_prefix_a_rerun_is_free_and_no_winner_wins_on_a_tie(model, seed):
    def script(asked):
        rng = random.Random(f"{seed}{asked.text}")
        if asked.kind == "worker" and asked.schema and "answer" in asked.schema["properties"]:
            return {"supporting_facts": [{"number": 1}], "answer": rng.choice(["Wend", "Blue", "Oak", ""])}
        return 1 - 10 ** -rng.uniform(0, 4) if asked.kind == "yes_no" else None

    model.script, model.logprobs = script, bool(seed % 2)
    with Store(":memory:") as store:
        given = {"docs": "notes.md", "model": model.name, "store": store}
        short, whole, again = (evolve(f"{QUESTION} {seed}", candidates=n, **given) for n in (2, 5, 5))
    assert [c["output"] for c in short.lineage] == [c["output"] for c in whole.lineage[:2]]
    assert (again.ledger["spent_tokens"], again.output, again.confidence) == (0, whole.output, whole.confidence)
    assert short.ledger["spent_tokens"] + whole.ledger["spent_tokens"] == model.tokens
    [winner] = [c for c in whole.lineage if c["selected"]]
    assert winner["round"] == 0 or winner["reason"].startswith("It replaced")
    assert all(0 <= (c["confidence"] or 0) <= 1 for c in whole.lineage)


@pytest.mark.parametrize("logprobs", [False, True])
def test_a_task_never_ends_on_the_judges_praise_of_an_output_that_it_does_not_return(model, logprobs):
    support = {"41": 0.99, "42": 0.99} if logprobs else None
    assert answering(model, ["41", "42"], support, {"41": 5, "42": 100}, candidates=5).output == "42"


@pytest.mark.long
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Graz is larger than Linz", "Linz is larger than Graz"),
        ("x > 5", "x < 5"),
        ("C++", "C#"),
        (".5", "5"),
        ("-5", "5"),
        ("Eligible", "Not eligible"),
        ("12", "12 million"),
        ("King Otto I", "King Otto II"),
        ([48.2, 16.4], [16.4, 48.2]),
        (["en", "you are owed a refund " * 5], ["en", "you are owed no refund " * 5]),
    ],
)
def test_outputs_that_differ_are_never_sure(model, first, second):
    answers = iter([first, second])

    def script(asked):
        replies = {"yes_no": 0.9999, "edit": {"edit": "rewrite last", "instruction": "Again."}}
        return {"answer": next(answers)} if asked.kind == "worker" else replies.get(asked.kind)

    model.script = script
    evolve("Say it.", output=type(first), workflow=SOLO, model=model.name, store=":memory:", candidates=2)
    assert "judge" in kinds(model)


def test_equal_sets_agree_in_whatever_order_they_were_written(model):
    answers = iter([[0, 8], [8, 0]])
    model.script = lambda asked: {"answer": next(answers)} if asked.kind == "worker" else 0.99
    result = evolve("Say it.", output=set[int], workflow=SOLO, model=model.name, store=":memory:", candidates=2)
    assert result.lineage[0]["signals"]["agreement"] == 1


def test_a_second_opinion_keeps_the_users_own_instruction(model):
    answering(model, ["Graz", "Graz"], workflow=SOLO.with_nodes([SOLO.output.but(instruction="Use digits only.")]))
    assert ["Use digits only." in asked.text for asked in model.requests] == [True, True]


def test_a_read_takes_away_no_paragraph_that_the_answer_cited(model):
    picks = [{"number": number} for number in range(1, 5)]
    model.script = lambda asked: {"supporting_facts": picks, "answer": "Blue"} if asked.kind == "worker" else None
    result = evolve(QUESTION, docs="notes.md", workflow=SOLO, model=model.name, store=":memory:", candidates=2)
    first, second = (asked for asked in model.requests if asked.kind == "worker")
    cited = [fact["title"] for fact in result.lineage[0]["output"]["supporting_facts"]]
    assert len(cited) == 4 and all(title in second.prompt for title in cited) and "on the Wend" in second.prompt
    assert result.lineage[1]["tokens"]["inherited"] == first.tokens


@pytest.mark.long
@pytest.mark.parametrize("severity", ["warning", "error"])
def test_a_read_keeps_nothing_for_an_answer_that_the_checks_doubt(model, severity):
    picks = [{"number": number} for number in range(1, 5)]
    model.script = lambda asked: {"supporting_facts": picks, "answer": "Blue"} if asked.kind == "worker" else None
    given = {"docs": "notes.md", "workflow": SOLO, "model": model.name, "store": ":memory:", "candidates": 2}
    evolve(QUESTION, check=lambda _: [Finding(severity, "that is no river")], **given)
    assert [asked.prompt.count("notes.md #") for asked in model.requests if asked.kind == "worker"] == [5, 4]


@pytest.mark.long
@pytest.mark.parametrize(("number", "cited"), [(1, "staff"), (2, "interns")])
def test_a_citation_moves_to_another_source_only_if_its_number_contradicts_its_own(model, number, cited):
    Path("notes.md").write_text("# staff\n\nAnnual leave: 30 days of leave.\n\n# interns\n\nInterns get ten weeks off.")
    pick = {"source": "notes.md #1: staff", "fact": "interns get ten weeks off", "number": number}
    model.script = lambda asked: {"supporting_facts": [pick], "answer": "30"}
    result = evolve("Annual leave of interns?", docs="notes.md", workflow=SOLO, model=model.name, candidates=1)
    assert result.lineage[0]["output"]["supporting_facts"][0]["title"].endswith(cited)


@pytest.mark.long
@pytest.mark.parametrize(("call", "named"), [(("ordre", {"number": 1}), "ordre"), (("order", {"id": 1}), "number")])
def test_a_mistake_in_further_reads_is_named(model, capsys, monkeypatch, call, named):
    monkeypatch.setattr(Orders, "further_reads", lambda *_: [call])
    evolve_many(Orders(), workflow=SOLO, model=model.name, store=":memory:", progress=False, candidates=2)
    assert named in capsys.readouterr().err
