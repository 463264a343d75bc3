import io
import json
import shlex
import sys
from pathlib import Path

import pytest

from inherit_mas import InputError, Node, Task, Workflow
from inherit_mas.app.tasks.environment import Answer, Tasks
from inherit_mas.app.tasks.reader import TaskTable, read_tasks
from inherit_mas.report.export import mermaid
from tests.scripted import MODEL, Say, agent
from tests.support import golds

CLEAN = 'id,task,answer\n1,"Name a city, any city.",Wien\n2,What is 1/2?,0.5\n3,Say hello.,\n'
DESK = """
import os
from pathlib import Path
from pydantic import BaseModel
from inherit_mas import Environment, Task, Tool, tool

def hours() -> str:
    return Path("hours.txt").read_text()

@tool(writes=True)
def log(text: str) -> str:
    with open("log.txt", "a") as file:
        print(text, file=file)
    return "logged"

TOOLS = [hours, log]

class Reply(BaseModel):
    answer: str

class Desk(Environment):
    output = Reply
    def tasks(self): return [Task("a", "When do we open?")]
    def tools(self, task): return [Tool.of(function) for function in TOOLS]

class Bare(Desk):
    def tools(self, task): return TOOLS

desk = Desk()
def make(): return desk
def broken(): return {}["key"]
def half(output): return 0.5
def most(output): return 0.51
"""


@pytest.fixture(autouse=True)
def files(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("tasks.csv").write_text(CLEAN)
    Path("desk.py").write_text(DESK)
    Path("hours.txt").write_text("nine")
    Path("elsewhere").mkdir()
    yield
    sys.modules.pop("desk", None)


@pytest.fixture
def solve(cli, server):
    model = ["--model", MODEL, "--api-base", server.url, "--candidates", 1]
    return lambda *arguments, status=0: cli("solve", "Where is it?", *model, *arguments, status=status)


def one_agent(server, output, call=None):
    def script(asked):
        if asked.kind == "synthesis":
            return {"agents": [agent("researcher", "Find it out.", [call[0]] if call else [])]}
        if asked.kind == "worker":
            return Say(calls=[call]) if call and not asked.results else output

    server.script = script


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "\ufeffMy tasks;;\r\n\r\n ID ;Task;ANSWER\r\n1;Name a city, any city.;Wien\r\n;;\r\n"
                  "2;What is 1/2? ;0.5\r\n3;Say\xa0hello.\r\n"),
        ("a.JSONL", '{"ID": 1, "Task": "Name a city, any city.", "answer": "Wien"}\n\n'
                    '{"id": 2.0, "task": "What is 1/2?", "answer": 0.5}\n{"id": "3", "task": "Say hello."}'),
    ],
)  # fmt: skip
def test_a_task_file_reads_the_same_however_it_was_saved(name, text):
    Path(name).write_bytes(text.encode())
    table, clean = read_tasks(name), read_tasks("tasks.csv")
    assert (table.tasks, golds(table)) == (clean.tasks, golds(clean))
    assert table.tasks[0] == Task("1", "Name a city, any city.") and golds(table) == {"1": "Wien", "2": "0.5"}


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("id,query\n1,a", "columns are 'id', 'query': name each with --input"),
        ("id,task\n1, ", "line 2: the task is missing"),
        ("id,task\n", "no tasks"),
    ],
)
def test_a_bad_task_file_names_the_cause(text, why):
    Path("bad.csv").write_text(text)
    with pytest.raises(InputError, match=why):
        read_tasks(Path("bad.csv"))


@pytest.mark.parametrize(
    ("said", "gold", "em", "f1"),
    [
        ("The Danube.", "danube", 1, 1),
        ("river Danube", "Danube", 0, 2 / 3),
        ("1.5", "15", 0, 0),
        ("-4", "4", 0, 0),
        ("1,200.50", "1200.5", 1, 1),
        ("3.0", "3", 1, 1),
        ("A", "A", 1, 1),
        ("", "A", 0, 0),
    ],
)
def test_answers_are_compared_after_normalising(said, gold, em, f1):
    score = Tasks(TaskTable([], {"t": gold})).score(Task("t", ""), Answer(answer=said))
    assert score == {"em": em, "f1": pytest.approx(f1)}


def test_only_tasks_with_an_answer_are_scored_and_no_model_sees_it(cli, server):
    one_agent(server, {"answer": "0.50"})
    run = cli.run("--data", "tasks.csv", "--limit", 3, "--candidates", 1, env="tasks")
    assert (run["completed"], run["metrics"]) == (3, {"em": 0.5, "f1": 0.5})
    assert not any("Wien" in asked.text for asked in server.requests)


def test_solve_checks_citations_against_the_documents(server, solve):
    Path("elsewhere/a.txt").write_text("The key is under the mat.")
    facts = [{"title": "b.txt", "sentence": 0}]
    one_agent(server, {"answer": "under the mat", "supporting_facts": facts}, ("search", {"query": "key"}))
    out = solve("--docs", "elsewhere").out
    assert "The key is under the mat." in server.asked("worker")[-1].section("Evidence")
    assert "\nunder the mat\n" in out and "no search returned it" in out and "apply" not in out
    assert solve("--docs", "elsewhere", "--json").json["output"]["answer"] == "under the mat"


@pytest.mark.long
@pytest.mark.parametrize("arguments", [("tasks", "--data", "tasks.csv", "--tools", "desk:TOOLS"), ("desk.py:Desk",)])
def test_own_code_resumes_and_applies_from_another_folder(cli, server, monkeypatch, tmp_path, arguments):
    one_agent(server, {"answer": "9", "actions": [{"tool": "log", "arguments": {"text": "hi"}}]}, ("hours", {}))
    cli.run(*arguments[1:], "--candidates", 1, "--budget-tokens", 1, env=arguments[0], status=3)
    monkeypatch.chdir("elsewhere")
    store, log = ("--store", "../inherit.duckdb"), tmp_path / "log.txt"
    out = cli("resume", "--budget-tokens", 10**6, *store).out
    assert server.asked("worker")[-1].results == ["nine"]
    assert '1. log(text="hi")' in out and "inherit-mas apply" in out
    asked = cli("apply", *store, status=2)
    assert 'log(text="hi")' in asked.out and "--yes" in asked.err and not log.exists()
    cli("apply", "--yes", *store)
    assert "nothing to apply" in cli("apply", "--yes", *store).out and log.read_text() == "hi\n"


@pytest.mark.long
def test_the_writes_that_a_search_planned_for_its_rows_are_never_made(cli, server):
    one_agent(server, {"answer": "9", "actions": [{"tool": "log", "arguments": {"text": "hi"}}]}, ("hours", {}))
    Path("rows.csv").write_text("task,answer\n" + "".join(f"Log {number}.,9\n" for number in range(15)))
    model = ("--model", MODEL, "--api-base", server.url)
    cli("optimize", "tasks", "--data", "rows.csv", "--tools", "desk:TOOLS", "--rounds", 1, *model)
    assert cli.sql("FROM results WHERE json_array_length(output, 'actions') > 0")
    assert "never applied" in cli("apply", "--yes", status=2).err and not Path("log.txt").exists()


def test_apply_asks_first_and_a_failed_action_waits_for_retry(cli, server, solve, monkeypatch):
    def answering(reply, *flags, status):
        monkeypatch.setattr(sys, "stdin", terminal := io.StringIO(reply))
        terminal.isatty = lambda: True
        return cli("apply", *flags, status=status)

    one_agent(server, {"answer": "", "actions": [{"tool": "log", "arguments": {"text": "hi"}}]})
    solve("--tools", "desk:log")
    answering("n\n", status=1)
    assert not cli.sql("FROM actions")
    (log := Path("log.txt")).mkdir()
    assert "IsADirectoryError" in answering("y\n", status=1).err
    log.rmdir()
    assert "--retry" in answering("y\n", status=1).err and not log.exists()
    assert "to be tried again" in answering("y\n", "--retry", status=0).out and log.read_text() == "hi\n"


@pytest.mark.parametrize(
    ("flags", "left_out_for", "is_cautioned"),
    [
        (("--judge", "desk:most"), None, False),
        (("--judge", "desk:half"), "a confidence of 0.50", True),
        (("--judge", "desk:most", "--no-confidence"), "no measured confidence", False),
    ],
)
def test_a_plan_that_is_not_confident_can_be_left_out(cli, server, solve, flags, left_out_for, is_cautioned):
    one_agent(server, {"answer": "", "actions": [{"tool": "log", "arguments": {"text": "hi"}}]})
    shown = solve("--tools", "desk:log", *flags).out, cli("apply", status=2).out
    assert ["Its confidence is only 0.50" in out for out in shown] == [is_cautioned] * 2
    said = cli("apply", "--yes", "--only-confident").err
    assert Path("log.txt").exists() == (not left_out_for)
    assert f"Task 1 has {left_out_for}, so it is left out" in said if left_out_for else "left out" not in said
    cli("apply", "--yes")
    assert Path("log.txt").read_text() == "hi\n"


def test_a_task_with_a_new_plan_is_named_and_holds_up_no_other(cli, server):
    def run(**plans):
        Path("jobs.csv").write_text("id,task\n" + "".join(f"{name},Do job {name}.\n" for name in plans))

        def script(asked):
            if asked.kind == "synthesis":
                return {"agents": [agent("researcher", "Find it out.", [])]}
            if asked.kind == "worker":
                [text] = [text for name, text in plans.items() if f"Do job {name}." in asked.text]
                return {"answer": "", "actions": [{"tool": "log", "arguments": {"text": text}}]}

        server.script = script
        flags = "--model", MODEL, "--api-base", server.url, "--candidates", 1, "--seed", len(plans)
        return cli("run", "tasks", "--data", "jobs.csv", "--tools", "desk:log", *flags).out

    def written():
        return Path("log.txt").read_text().split()

    run(same="a", other="b")
    cli("apply", "--yes")
    out = run(same="a", other="c", new="d", invalid=[])
    assert "task new, not applied yet" in out and out.count("already made writes") == 2
    assert "1 task ended with no valid result: invalid" in out
    assert "another plan for task other" in cli("apply", "--yes", status=1).err and written() == ["a", "b", "d"]
    [latest] = cli.sql("SELECT run_id FROM results WHERE task_id = 'new'")
    assert "already made writes" in cli("apply", latest["run_id"], "other", "--yes", "--again").out
    assert "confidence" not in cli("apply", "--yes", "--only-confident").err and written() == ["a", "b", "d", "c"]


def test_a_task_that_changed_is_not_resumed(cli):
    cli.run("--data", "tasks.csv", "--budget-tokens", 1, env="tasks", status=3)
    Path("tasks.csv").write_text(CLEAN.replace("city", "town"))
    assert "task 1 has changed" in cli("resume", status=2).err


@pytest.mark.long
@pytest.mark.parametrize("name", ["desk:desk", "desk:make"])
def test_an_environment_may_be_an_instance_or_a_factory(cli, name):
    assert cli.run("--candidates", 1, env=name)["completed"] == 1


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("desk:Nope", "has no 'Nope'"),
        ("desk:broken", "KeyError: 'key' (*desk.py, line 31)"),
        ("desk:TOOLS", "is not an Environment"),
        ("desk:Bare", "Tool.of(function)"),
        ("nowhere:x", "No module named 'nowhere'"),
        ("typo.py:x", "SyntaxError*typo.py, line 1"),
    ],
)
def test_a_mistake_in_the_users_module_is_one_line(cli, server, name, why):
    Path("typo.py").write_text("def (")
    error = cli.run(env=name, status=2)["stderr"]
    assert all(part in error for part in why.split("*")) and error.count("\n") == 1 and not server.served


def test_a_benchmark_takes_no_tools_and_is_not_applied(cli):
    assert "example takes no --tools" in cli.run("--tools", "desk:TOOLS", status=2)["stderr"]
    cli.run("--candidates", 1)
    assert "never applied" in cli("apply", "--yes", status=2).err


@pytest.mark.slow
def test_an_mcp_write_waits_for_apply_and_no_secret_is_stored(cli, server, solve, monkeypatch, tmp_path):
    pytest.importorskip("mcp")
    monkeypatch.setenv("STOCK_TOKEN", "hunter-two")
    words = [sys.executable, str(Path(__file__).parents[1] / "mcp_server.py"), "calls.txt"]
    order = {"tool": "order", "arguments": {"lines": [{"part": "bolt", "quantity": 6}]}}
    one_agent(server, {"answer": "ok", "actions": [order]}, ("setting", {"name": "SHELF"}))
    solve("--mcp", f"TOKEN=$STOCK_TOKEN SHELF=top {shlex.join(words)}", "--mcp-read", "setting")
    assert server.asked("worker")[-1].results == ["top"] and not Path("calls.txt").exists()
    assert "hunter-two" not in json.dumps(cli.sql("FROM runs"))
    monkeypatch.chdir("elsewhere")
    cli("apply", "--yes", "--store", "../inherit.duckdb")
    assert (tmp_path / "calls.txt").read_text() == "order 6 bolt None\n"


@pytest.mark.parametrize(
    "command", ["TOKEN=abc none", "none --api-key abc", "none --password=abc", "none db://me:abc@localhost/x"]
)
def test_a_secret_in_an_mcp_command_is_refused(solve, command):
    error = solve("--mcp", command, status=2).err
    assert "would be stored" in error and "abc" not in error


@pytest.mark.long
def test_an_exported_workflow_runs_frozen_without_meta_or_judge(cli, server):
    cli.run("--data", "tasks.csv", env="tasks")
    cli("export", "workflow", "--out", "team.json")
    assert cli("export", "workflow", "--format", "mermaid").out.startswith("flowchart TD\n")
    server.reset()
    run = cli.run("--data", "tasks.csv", "--tasks", 2, "--workflow", "team.json", "--candidates", 1, env="tasks")
    assert {asked.kind for asked in server.requests} == {"worker"}
    assert [c["workflow"] for c in cli.candidates(run)] == [json.loads(Path("team.json").read_text())]
    Path("team.json").write_text("{}")
    assert "team.json is not a workflow" in cli.run("--workflow", "team.json", status=2)["stderr"]


def test_mermaid_keeps_instructions_as_text():
    first = Node(id="end", role="critic", instruction='"]\n<b>`', tools=["search"])
    last = Node(id="planner", role="planner", instruction="Go.", inputs=["end"])
    assert mermaid(Workflow(nodes=[first, last])).splitlines()[1:] == [
        '    n1["end, critic<br>#34;#93; #60;b#62;#96;<br>tools#58; search"]',
        '    n2["planner<br>Go."]',
        "    n1 --> n2",
    ]


def test_settings_come_from_a_file_and_flags_win(cli, server, monkeypatch):
    monkeypatch.setenv("INHERIT_MAS_STORE", "other.duckdb")
    Path("run.toml").write_text(
        f'\ufeffmodel = "{MODEL}"\napi-base = "{server.url}"\ndata = "tasks.csv"\ntasks = [1, 3]\ncandidates = 4\n'
        f'stop_at = "never"\ndrop = false\nchecks = false\nstore = "inherit.duckdb"\ntools = "desk:hours"\n'
        f'[option]\njudge.max_tokens = 99\n[price]\n"{MODEL}" = [1, 2.5]\n'
    )
    assert cli("run", "tasks", "--candidates", 1, "--config", "run.toml", "--checks", "--json").json["tasks"] == 2
    stored = cli.sql("FROM runs")[0]["settings"]
    assert [stored[name] for name in ("candidates", "stop_at", "drop", "checks")] == [1, None, False, True]
    assert (stored["options"], stored["prices"]) == ({"judge.max_tokens": 99}, {MODEL: [1, 2.5]})


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("candidate = 2", "no setting 'candidate'; did you mean candidates?"),
        ("candidates = 1.5", "run.toml: candidates: "),
        ("model = ['a', 'b']", "model takes one value"),
        ("model = local", "not valid TOML"),
    ],
)
def test_a_bad_settings_file_names_the_key(cli, text, why):
    Path("run.toml").write_text(text)
    assert why in cli("run", "example", "--config", "run.toml", status=2).err
