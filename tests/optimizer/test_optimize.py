import json
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments import planted_model
from inherit_mas import InheritError, InputError, Store, optimize
from inherit_mas.optimizer import race
from inherit_mas.optimizer.split import labels_of, split_rows
from inherit_mas.testing import Fail, ScriptedModel
from tests.optimizer.conftest import ROWS, path_of, rows, write
from tests.scripted import MODEL


@pytest.mark.long
def test_the_command_finds_a_better_team_and_its_file_gives_the_same_outputs(search, cli, server):
    found = search("--rounds", 4, "--json").json
    assert found["status"] == "completed"
    assert found["tokens"]["spent"] == server.tokens
    assert found["best"]["val"] > found["first"]["val"]
    assert found["teams"][1]["change"] == "let planner answer without reasoning"
    assert found["teams"][2]["change"] == "give planner 6 nearest examples"
    [selected] = cli.sql("FROM teams WHERE selected")
    sql = "SELECT avg(metric) AS mean FROM evaluations WHERE team_id = ? AND split = 'test'"
    assert cli.sql(sql, selected["team_id"]) == [{"mean": found["best"]["test"]}]
    assert len(cli.sql("FROM results WHERE status = 'completed'")) == len(cli.sql("FROM results")) == 8

    assert "6 nearest examples" in cli("show").out
    assert [row["round"] for row in cli("audit", "--json").json["by_round"]] == [0, 1, 2, 3, 4]
    candidate = cli.sql("FROM evaluations WHERE split = 'val' AND team_id = ?", found["teams"][1]["team_id"])[0][
        "candidate_id"
    ]
    tested = cli.sql("SELECT task_id, output FROM results ORDER BY ALL")
    for command in (
        ["show", found["run_id"], tested[0]["task_id"]],
        ["check"],
        ["runs"],
        ["why", candidate, "planner"],
        ["report", "--out", "r.html"],
    ):
        cli(*command)

    ids = ",".join(row["task_id"] for row in tested)
    again = cli.run(
        "--data", "rows.csv", "--workflow", "team.json", "--candidates", 1, "--tasks", ids, "--limit", 99, env="tasks"
    )
    assert again["tokens"]["spent"] == 0
    assert cli.sql("SELECT task_id, output FROM results WHERE run_id = ? ORDER BY ALL", again["run_id"]) == tested
    assert cli("gc", found["run_id"], "--json").json["removed"]["team"] == 5
    cli("check")


@pytest.mark.long
def test_no_model_is_told_a_held_out_answer_or_a_worker_its_own(model):
    # Each answer is its own, so that finding one in a request is proof.
    secret = [{"task": row["task"], "answer": f"secret-{number}-"} for number, row in enumerate(ROWS)]
    secret.append({"task": secret[0]["task"].upper(), "answer": secret[0]["answer"]})

    def helped_by_examples(asked):  # so that a team with examples leads, and runs on training rows too
        if asked.kind == "worker" and asked.schema:
            return {"answer": "helped" if asked.section("Examples") else "unsure"}
        return None

    def metric(output, row):
        return (output == "helped") / 2, f"It should be {row['answer']}"

    model.script = helped_by_examples

    optimize(secret, metric=metric, model=model.name, rounds=6)
    with Store() as store:
        held_out = store.sql("SELECT DISTINCT task, gold FROM evaluations WHERE split <> 'train'").pairs()
    answers = {row["task"]: row["answer"] for row in secret}
    assert len(held_out) > 15
    for asked in model.requests:
        sent = json.dumps(asked.body)
        assert not [gold for gold in held_out.values() if gold in sent]
        assert answers[asked.task] not in sent if asked.kind == "worker" else not [t for t in held_out if t in sent]
    assert any("secret-" in asked.section("Examples") for asked in model.requests if asked.task not in held_out)
    assert any("It should be secret-" in asked.prompt for asked in model.requests if asked.kind == "edit")


@pytest.mark.long
@pytest.mark.parametrize("has_tools", [False, True])
def test_without_tools_the_meta_model_is_told_so_and_first_rewrites_a_team(model, has_tools):
    def weigh(parcel: str) -> int:
        """Weigh a parcel."""
        return 1

    def unhelpful(asked):
        return {"answer": "north"} if asked.kind == "worker" else planted_model.script(asked)

    model.script = unhelpful
    optimize(ROWS[:15], tools=[weigh] * has_tools, model=model.name, rounds=6)
    synthesis, first, second, *_ = (a for a in model.requests if a.kind != "worker" and not a.is_repair)
    assert all(("There are no tools" in asked.system) != has_tools for asked in (synthesis, first))
    assert all("new tasks of this kind" in asked.section("Note") for asked in (synthesis, first))
    offered = [{label.split()[0] for label in a.schema["properties"]["edit"]["enum"]} for a in (first, second)]
    assert (offered[0] == {"rewrite"}) != has_tools
    assert "feed" in offered[1]


@pytest.mark.long
def test_an_instruction_that_quotes_a_row_is_refused(model):
    def quoting(asked):
        if asked.kind != "edit":
            return planted_model.script(asked)
        return planted_model.script(asked) | {"instruction": asked.section("Cases")}

    model.script = quoting
    found = optimize(ROWS, model=model.name, rounds=20)
    assert [team["status"] for team in found.teams if team["origin"] == "refinement"] == ["failed"] * 3
    assert "quotes a task" in found.teams[-1]["error"]


@pytest.mark.slow
def test_a_budget_is_a_normal_end_and_a_larger_one_pays_only_for_what_is_new(model, capsys):
    small = optimize(ROWS, model=model.name, budget_tokens=16_000)
    assert "That is few" in capsys.readouterr().err
    assert small.ledger["spent_tokens"] <= 16_000
    assert small.best["test"] is not None
    assert optimize(ROWS, model=model.name, budget_tokens=16_000).ledger["spent_tokens"] == 0

    large = optimize(ROWS, model=model.name, budget_tokens=40_000)
    finished = [team for team in small.teams if team["status"] != "unfinished"]
    assert path_of(large.teams)[: len(finished)] == path_of(finished)
    assert len(large.teams) > len(small.teams)
    sent = [json.dumps(asked.body) for asked in model.requests]
    assert len(sent) == len(set(sent))


@pytest.mark.slow
def test_a_stopped_search_resumes_and_pays_for_nothing_twice(search, cli, server):
    server.script = lambda asked: Fail(503) if len(server.requests) > 40 else planted_model.script(asked)
    assert "inherit-mas resume" in search("--rounds", 3, "--retries", 0, status=3).err
    assert not Path("team.json").exists()
    server.script = planted_model.script
    resumed = cli("resume", "--rounds", 4, "--json").json
    assert resumed["tokens"]["spent"] == server.tokens
    whole = search("--rounds", 4, "--json").json
    assert (path_of(whole["teams"]), whole["tokens"]["spent"]) == (path_of(resumed["teams"]), 0)
    write("rows.csv", ROWS[1:])
    assert "have changed" in cli("resume", status=2).err


@pytest.mark.long
def test_a_node_moves_to_a_cheaper_model_that_is_as_good(model):
    def alike(asked):
        return {"answer": planted_model.label_of(asked.task)}

    model.script = alike
    with ScriptedModel(alike) as cheap:
        prices = {model.name: (10, 10), cheap.name: (1, 1)}
        found = optimize(ROWS, models=[model.name, cheap.name], prices=prices)
        assert found.team.workflow.output.model == cheap.name
        assert found.best["usd_per_task"] < found.first["usd_per_task"] / 9
        assert "holds zero" in found.verdict
        before = len(cheap.requests)
        found.team.run("A new parcel.")
        assert len(cheap.requests) == before + 1


@pytest.mark.long
def test_without_answers_the_judge_stands_in(model):
    found = optimize([row["task"] for row in ROWS[:15]], model=model.name, rounds=3)
    assert found.first["val"] > 0
    assert {"judge", "edit"} <= {asked.kind for asked in model.requests}
    assert not any(asked.section("Examples") for asked in model.requests)


@pytest.mark.long
def test_a_team_with_tools_is_optimised_on_hotpotqa(cli, server, data):
    flags = ["--data", data / "hotpotqa" / "train_sample.json", "--limit", 12, "--rounds", 4, "--json"]
    found = cli("optimize", "hotpotqa", "--model", MODEL, "--api-base", server.url, *flags).json
    assert len(found["teams"]) == 5
    assert cli.sql("FROM tool_calls WHERE step > 0")
    assert list(json.loads(Path("team.json").read_text())["tools"]) == ["search"]


@pytest.mark.long
def test_no_write_is_ever_made(model):
    from inherit_mas import tool

    made = []

    @tool(writes=True)
    def ship(parcel: str) -> None:
        """Ship a parcel."""
        made.append(parcel)

    plan = {"answer": "north", "actions": [{"tool": "ship", "arguments": {"parcel": "7"}}]}
    model.script = lambda asked: plan if asked.kind == "worker" and asked.schema else None
    found = optimize(ROWS[:15], tools=[ship], model=model.name, rounds=4)
    assert found.team.run("Ship parcel 7.").actions[0].tool == "ship"
    assert not made


def test_mistakes_are_named_before_any_token_is_spent(search, server):
    write("few.csv", ROWS[:5])
    write("gap.csv", [*ROWS, {"task": "No answer.", "answer": ""}])
    Path("new.json").write_text('{"format": 3, "nodes": 1}')
    for flags, message in [
        (["--data", "few.csv"], "too few rows"),
        (["--data", "gap.csv"], "1 of 41 rows have no answer"),
        (["--test", 20], "a fraction from 0 to under 1"),
        (["--val", "absent.csv"], "does not exist"),
        (["--out", "absent/team.json"], "cannot write"),
        (["--out", "rows.csv"], "holds your rows"),
        (["--workflow", "new.json"], "has team format 3"),
    ]:
        assert message in search(*flags, status=2).err
    assert not server.requests


@pytest.mark.long
def test_a_label_that_only_test_rows_have_is_named(search):
    write("test.csv", [ROWS[0], {"task": "A parcel for the moon.", "answer": "up"}])
    said = search("--test", "test.csv", "--rounds", 0)
    assert "1 test rows have a label that no training row has ('up')" in said.err
    assert "1 rows were left out" in said.err
    assert "No second team was scored" in said.out


@pytest.mark.parametrize("metric", [lambda output, row: 1 / 0, lambda output, row: math.nan])
def test_a_faulty_metric_stops_the_run_with_the_rows_id(model, metric):
    with pytest.raises(InputError, match=r"row with the id 'r\w+'"):
        optimize(ROWS, metric=metric, model=model.name)


@pytest.mark.long
@given(st.integers(0, 99), st.randoms(use_true_random=False))
def test_a_split_keeps_equal_inputs_together_and_every_label_in_training(seed, rng):
    data = [*ROWS, *({"task": row["task"].upper(), "answer": row["answer"]} for row in ROWS[:9])]
    data.append({"task": "The only one.", "answer": "up"})
    split, other = (split_rows(rows(some), None, None, seed) for some in (data, rng.sample(data, len(data))))
    parts = [{row.input for row in part} for part in (split.train, split.val, split.test)]
    assert (sum(map(len, parts)), len(split.rows)) == (41, 50)
    assert {row.answer for row in split.train} == {"up", *planted_model.LABELS}
    assert [row.id for row in split.rows] == [row.id for row in other.rows]


@pytest.mark.parametrize("seed", range(5))
def test_a_numeric_label_that_occurs_once_is_kept_in_training(seed):
    data = [{"task": f"Row {number}", "answer": number % 3 if number else 7} for number in range(30)]
    assert "7" in {row.answer for row in split_rows(rows(data), None, None, seed).train}


@pytest.mark.parametrize(
    ("answers", "is_labels"),
    [("aabbcc", True), ("001101", True), ("abcdef", False), ("aaaaaa", False), ("1122334457", False)],
)
def test_only_a_small_closed_set_of_answers_counts_as_labels(answers, is_labels):
    data = [{"task": f"Row {number}", "answer": answer} for number, answer in enumerate(answers)]
    assert bool(labels_of(rows(data))) == is_labels


def test_a_race_stops_the_worse_and_the_merely_equal_but_not_the_better_or_the_cheaper():
    leader = [1, 1, 1, 0] * 25
    assert not race.can_win([0, 1, 0, 0, 1, 0, 1, 0], leader, cheaper=True)
    assert race.can_win(leader[:8], leader, cheaper=False)
    assert not race.can_win(leader[:54], leader, cheaper=False)
    assert race.can_win(leader[:54], leader, cheaper=True)
    assert race.can_win([1] * 54, leader, cheaper=False)
    assert list(race.checkpoints(50)) == [8, 16, 24, 36, 50]


def test_tools_from_a_generator_reach_the_validation_rows_too(model):
    def weigh(parcel: str) -> int:
        """Weigh a parcel."""
        return 1

    model.script = lambda asked: {"answer": "north"}
    optimize(ROWS[:8], val=ROWS[8:16], test=0, tools=iter([weigh]), model=model.name, rounds=0)
    assert model.requests and all(asked.tools for asked in model.requests)


def test_a_search_that_fails_while_saving_has_not_completed(model, monkeypatch):
    monkeypatch.setattr("inherit_mas.optimizer.search.Search.save_file", lambda _: 1 / 0)
    with pytest.raises(InheritError, match="ZeroDivisionError"):
        optimize(ROWS[:15], model=model.name, rounds=0)


@pytest.mark.long
def test_a_search_on_a_file_of_ids_resumes_from_another_folder(cli, server, tmp_path, monkeypatch):
    Path("own.jsonl").write_text("\n".join(json.dumps(row | {"id": f"r{n}"}) for n, row in enumerate(ROWS)))
    Path("ids.txt").write_text("\n".join(f"r{n}" for n in range(15)))
    flags = "--data", "own.jsonl", "--tasks", "ids.txt", "--model", MODEL, "--api-base", server.url
    cli("optimize", "tasks", *flags, "--rounds", 0)
    monkeypatch.chdir(tmp_path.parent)
    assert len(cli("resume", "--store", tmp_path / "inherit.duckdb", "--rounds", 1, "--json").json["teams"]) == 2
