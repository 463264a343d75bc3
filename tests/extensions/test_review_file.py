"""`review FILE`, against the scripted server."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inherit_mas.core.errors import InputError
from inherit_mas.extensions.review.file import MAX_BYTES, PlanFile, read_plan
from inherit_mas.extensions.review.loop import Step
from inherit_mas.extensions.review.plan import MAX_STEPS, StepPlan
from tests.extensions.test_review_metrics import judge
from tests.scripted import MODEL

EXAMPLE = Path(__file__).parents[2] / "examples/plans/refunds.json"
TOOLS = {"sql": "Counts.", "search": "Reads.", "write": "Combines."}
IDS = {"tool": "sql", "prompt": "List the ids (2024).", "depends_on": []}
WRONG = {"tool": "search", "prompt": "Average the duration of (1).", "depends_on": [1]}
RIGHT = WRONG | {"tool": "sql"}
FILE = {"query": "How long?", "tools": TOOLS, "steps": [IDS, WRONG]}
REFERENCE = [IDS, RIGHT | {"prompt": "Give the GOLDEN duration of (1)."}]


def save(document, path="plan.json"):
    Path(path).write_text(document if isinstance(document, str) else json.dumps(document))
    return Path(path)


def role(asked):
    fields = asked.schema["properties"]
    return "evaluator" if "tag" in fields else "optimizer" if "steps" in fields else "scorer"


@pytest.fixture
def review(cli, server):
    def command(*flags, status=0, **scripts):
        usual = {
            "evaluator": lambda asked: {
                "feedback": "It cannot count.",
                "tag": "wrong tool" if "[search" in asked.section("Step") else "fine",
            },
            "optimizer": lambda asked: {"steps": [IDS, RIGHT]},
            "scorer": lambda asked: judge(asked.prompt, asked.schema),
        }
        server.script = lambda asked: (usual | scripts)[role(asked)](asked)
        return cli("review", "plan.json", "--model", MODEL, "--api-base", server.url, *flags, status=status)

    save(FILE)
    save(REFERENCE, "reference.json")
    return command


@pytest.mark.long
def test_a_review_is_an_ordinary_run(review, cli, server):
    ran = review("--reference", "reference.json", "--json", "--out", "new.json").json
    assert ran["plan"] == json.loads(Path("new.json").read_text()) == FILE | {"steps": [IDS, RIGHT]}
    reason = "step 2, wrong tool: It cannot count."
    line = "2. [{}, depends on 1] Average the duration of (1).".format
    assert ran["changes"] == [{"reason": reason, "removed": [line("search")], "added": [line("sql")]}]
    assert (ran["ending"], ran["failures"], ran["findings"]) == ("settled", [], [])
    assert ran["tokens"]["spent"] == server.tokens == cli("audit", "--json").json["total"]["spent_tokens"]

    before, after = ran["scores"]["given"], ran["scores"]["revised"]
    assert (before["metrics"]["total"], before["rating"], before["failing"]) == (0.9, "bad", {"alignment": [2]})
    assert (next(iter(ran["metrics"].items())), after["rating"]) == (("total", 1), "extremely good")
    assert [role(asked) for asked in server.requests if "GOLDEN" in json.dumps(asked.body)] == ["scorer"] * 2

    first, last = cli.sql("FROM candidates ORDER BY round")
    assert (first["origin"], first["output"], first["metrics"]) == ("given", {"steps": [IDS, WRONG]}, before["metrics"])
    assert (last["origin"], last["parent_id"], last["rationale"]) == ("review", first["candidate_id"], reason)
    assert (last["selected"], last["output"], last["metrics"]) == (True, {"steps": [IDS, RIGHT]}, after["metrics"])
    assert reason in cli("show").out
    cli("report", "--out", "page.html")
    cli("check")

    server.reset()
    text = review("--reference", "reference.json").out
    assert server.served == 0
    assert json.JSONDecoder().raw_decode(text)[0] == ran["plan"]
    assert all(part in text for part in (reason, f"+ {line('sql')}", "settled", "10.0 (step 2)", "0 spent"))


def test_a_stopped_review_goes_on_when_run_again(review, cli, server):
    stopped = review("--budget-tokens", 5500, "--out", "new.json", status=3)  # the optimizer's cap does not fit
    assert "the same review command again" in stopped.err and not Path("new.json").exists()
    assert "run `review` again" in cli("resume", status=2).err
    assert review("--json").json["ending"] == "settled"
    assert [role(asked) for asked in server.requests] == ["evaluator", "evaluator", "optimizer", "evaluator"]


@pytest.mark.long
def test_an_invalid_revision_is_repaired_or_else_left_out(review, server):
    invalid = {"steps": [IDS, RIGHT | {"prompt": "Average them."}]}
    ran = review("--json", optimizer=lambda asked: {"steps": [IDS, RIGHT]} if asked.is_repair else invalid).json
    assert ran["plan"]["steps"] == [IDS, RIGHT]
    assert any("step 2 depends on 1, but its prompt has no (1)" in asked.text for asked in server.requests)
    text = review("--seed", 1, optimizer=lambda asked: invalid).out
    assert json.JSONDecoder().raw_decode(text)[0] == FILE
    assert "is stuck" in text and "step 2, wrong tool: It cannot count. It was not repaired: malformed" in text
    ran = review("--seed", 2, "--json", evaluator=lambda asked: {"tag": "odd"}).json
    assert ran["ending"] == "stuck" and ran["failures"][0].startswith("step 1 was not reviewed: malformed")


def test_a_review_that_hits_its_cap_says_so(review):
    def reword(asked):
        return {"steps": [IDS, WRONG | {"prompt": f"{asked.section('Plan').rpartition('] ')[2]}\x1b[2J"}]}

    text = review(optimizer=reword).out
    assert "did not settle" in text and "Change 4:" in text and "\x1b" not in text


def test_a_judges_failure_is_no_score(review, cli):
    ran = review("--reference", "reference.json", "--no-revise", "--json", scorer=lambda asked: "Fine!", status=1)
    assert (ran.json["scores"], ran.json["metrics"]) == ({"given": None}, {})
    [row] = cli.sql("SELECT metrics, error FROM candidates")
    assert row["metrics"] is None and "the judge failed" in row["error"] and "the judge failed" in ran.err


def test_scoring_alone_takes_one_call_and_reports_what_code_finds(review, server):
    save(FILE | {"steps": [IDS, RIGHT | {"depends_on": [7]}]})
    text = review("--reference", "reference.json", "--no-revise").out
    assert [role(asked) for asked in server.requests] == ["scorer"]
    assert "error: step 2 depends on 7, which is not an earlier step" in text and "revised" not in text


def test_a_role_that_makes_no_call_needs_no_model(cli):
    flags = ["--judge-model", MODEL, "--model", "local/missing.gguf", "--no-revise"]
    cli("review", save(FILE), "--reference", "plan.json", *flags)


@pytest.mark.parametrize(
    ("flags", "reference", "message"),
    [
        (["--no-revise"], None, "needs --reference"),
        (["--out", "missing/new.json"], None, "cannot write"),
        (["--out", "inherit.duckdb"], None, "is the store"),
        ([], [IDS, RIGHT | {"depends_on": []}], "must be sound, but step 2 has (1)"),
        ([], [IDS, IDS], "step 1 never feeds the last step"),
        ([], FILE | {"query": "Who?"}, "its query is not the plan's"),
    ],
)
def test_bad_flags_and_references_cost_nothing(review, server, flags, reference, message):
    flags = flags or ["--reference", save(reference, "reference.json")]
    assert message in review(*flags, status=2).err
    assert not server.requests and not Path("inherit.duckdb").exists()


@pytest.mark.parametrize(
    "changes",
    [
        {"steps": {"2": WRONG, "1": IDS}},
        {"steps": {"Step 1": IDS, "step_2": WRONG}},
        {"steps": [WRONG | {"id": "2"}, IDS | {"id": 1.0}]},
        {
            "steps": [
                {"Tool": " SQL", "Prompt": IDS["prompt"]},
                {"TOOL": "Search", "query": WRONG["prompt"], "dependsOn": 1},
            ]
        },
        {"steps": [IDS | {"depends_on": None}, WRONG | {"depends_on": ["(1)", "step 1"]}]},
        {"steps": [IDS | {"depends_on": "None"}, WRONG | {"depends_on": "[1, 1]"}]},
        {"tools": [{"Name": name, "Description": text} for name, text in TOOLS.items()]},
        {"tools": {name: {"description": text} for name, text in TOOLS.items()}},
    ],
)
def test_other_spellings_read_the_same(tmp_path, changes):
    read = PlanFile.read(save(FILE | changes, tmp_path / "plan.json"))
    assert read.tools == TOOLS
    assert read.plan.steps == (Step("sql", IDS["prompt"]), Step("search", WRONG["prompt"], (1,)))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("[]", "must be an object with `query`"),
        ('{"steps": {"1": {}, "1": {}}}', "the key '1' appears twice"),
        ("[" * 40 + "]" * 40, "nested more than"),
        pytest.param(" " * MAX_BYTES + "{}", "larger than the limit", id="large"),
        (FILE | {"query": " "}, "the query is empty"),
        (FILE | {"Query": "Who?"}, "are the same field"),
        (FILE | {"tools": ["sql"]}, "tool 1: it must be an object with `name`"),
        (FILE | {"tools": TOOLS | {"SQL": "Again."}}, "another named 'SQL'"),
        (FILE | {"steps": [IDS] * (MAX_STEPS + 1)}, f"1 to {MAX_STEPS} steps"),
        (FILE | {"steps": {"0": IDS, "1": WRONG}}, "number the steps 1 to 2, each once, not 0, 1"),
        (FILE | {"steps": [IDS, {"tool": "sql"}]}, "step 2: `prompt` is missing"),
        (FILE | {"steps": [IDS, WRONG | {"depends_on": [True]}]}, "step 2: True is not a step's number"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_in_one_line(tmp_path, document, message):
    with pytest.raises(InputError, match=f"plan.json.*{message}"):
        PlanFile.read(save(document, tmp_path / "plan.json"))


def test_the_revised_plan_is_written_in_the_files_own_form(tmp_path):
    first = {"Tool": "sql", "Instruction": "List.", "Deps": [], "owner": "billing"}
    document = {"Question": "How long?", "Tools": TOOLS, "version": 3, "Plan": {"step_1": first}}
    read = PlanFile.read(save(document, tmp_path / "plan.json"))
    added = {"Tool": "search", "Instruction": "Read.", "Deps": []}
    revised = StepPlan(steps=[Step("search", "Read."), Step("sql", "List.")])
    assert read.holding(revised) == document | {"Plan": {"step_1": added, "step_2": first}}
    numbered = PlanFile.read(EXAMPLE).holding(revised)["steps"]
    assert numbered[1] == {"step": 2, "tool": "sql", "prompt": "List.", "depends_on": []}


def test_a_year_or_a_large_number_in_brackets_is_text():
    plan = StepPlan(
        steps=[Step("sql", "The top thirty (30) of (2024)."), Step("sql", "Sum (1), (3) and (12).", (1, 12))]
    )
    assert (plan.placeholders(1), plan.placeholders(2)) == (set(), {1, 3, 12})


ANY = st.recursive(
    st.none() | st.integers(-1, 3) | st.sampled_from(["", "1", "step 2", "sql", "(1)"]) | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["1", "2", "id"]), inner, max_size=2)
        | st.fixed_dictionaries({"tool": st.just("sql"), "prompt": inner, "depends_on": inner})
    ),
    max_leaves=6,
)


@given(ANY | st.lists(ANY, min_size=1, max_size=2))
def test_any_json_is_a_plan_or_a_clear_refusal(steps):
    try:
        plan = read_plan(steps, TOOLS)
    except ValueError as error:
        assert "step" in str(error) and "\n" not in str(error)
    else:
        assert len(plan.steps) == len(steps) and read_plan(plan.model_dump(mode="json")["steps"], TOOLS) == plan
