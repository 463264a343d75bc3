import random

import pytest
from pydantic import BaseModel
from sklearn.metrics import f1_score

from inherit_mas import InputError, Store, evolve_many, optimize
from inherit_mas.report.scores import Scored, gain_of
from tests.optimizer.tickets import LABELS, guessing, tickets, truth


@pytest.mark.long
def test_macro_f1_is_scikit_learns_in_the_search_in_a_batch_and_in_the_summary(model):
    model.script = guessing
    rows = tickets(40)
    found = optimize(rows, metric="macro_f1", model=model.name, rounds=0)
    with Store() as store:
        for split in ("val", "test"):
            pairs = store.sql("SELECT gold, output ->> 'answer' FROM evaluations WHERE split = ?", [split]).rows
            assert found.best[split] == pytest.approx(f1_score(*zip(*pairs, strict=True), average="macro"))
    batch = evolve_many(rows[:20], metric="macro_f1", model=model.name, method="react")
    expected = f1_score([row["answer"] for row in rows[:20]], [one.output for one in batch], average="macro")
    assert next(iter(batch.metrics.items())) == ("macro_f1", pytest.approx(expected))


def test_by_macro_f1_a_gain_is_shown_where_there_is_one_and_seldom_where_there_is_none(monkeypatch):
    monkeypatch.setattr("inherit_mas.report.scores.RESAMPLES", 200)
    monkeypatch.setattr("inherit_mas.report.scores._TAIL", 5)

    def gain(seed, before, after):
        rng = random.Random(seed)
        golds = rng.choices(LABELS, [8, 4, 2, 1], k=40)
        given = ([(gold, gold if rng.random() < p else rng.choice(LABELS)) for gold in golds] for p in (before, after))
        return gain_of(*([Scored(str(n), 0, pair) for n, pair in enumerate(pairs)] for pairs in given))

    assert sum(gain(seed, 0.6, 0.6).low > 0 for seed in range(20)) <= 1
    assert gain(0, 0.1, 1).low > 0


@pytest.mark.long
def test_graded_asks_the_judges_model_only_where_the_words_differ_and_books_it(model):
    rows = [{"task": f"Say {n}.", "answer": f"It is {n}"} for n in range(15)]

    def script(asked):
        if "right" in asked.schema["properties"]:
            return {"reason": "compared", "right": "number" in asked.section("Answer")}
        number = int(asked.task[4:-1])
        return {"answer": [f"It is {number}", f"The number {number}", "No idea"][number % 3]}

    model.script = script
    batch = evolve_many(rows, metric="graded", model=model.name, method="react")
    assert (batch.metrics["graded"], batch.metrics["em"]) == pytest.approx((2 / 3, 1 / 3))
    assert batch.ledger["spent_tokens"] == model.tokens
    with Store() as store:
        assert store.sql("SELECT count(*) FROM calls WHERE role = 'judge'").rows[0][0] == 10
    found = optimize(rows, metric="graded", model=model.name, rounds=0)
    with Store() as store:
        scored = store.sql("SELECT task, metric FROM evaluations").pairs()
    assert scored == {task: float(int(task[4:-1]) % 3 < 2) for task in scored}
    assert found.ledger["spent_tokens"] == 0


class Routed(BaseModel):
    queue: str
    urgent: bool


def by_field(output, row):
    return {"queue": output.queue == row["answer"]["queue"], "urgent": output.urgent == row["answer"]["urgent"]}


@pytest.mark.long
@pytest.mark.parametrize(("metric", "score"), [(None, 0), (by_field, 0.5)])
def test_an_output_with_fields_gets_a_figure_for_each_and_the_editor_is_told_which_fails(model, metric, score):
    rows = [row | {"answer": {"queue": row["answer"], "urgent": True}} for row in tickets(30)]
    model.script = lambda a: {"queue": truth(a.task), "urgent": False} if a.kind == "worker" and a.schema else None
    found = optimize(rows, output=Routed, metric=metric, model=model.name, rounds=4)
    assert found.fields == [{"field": "urgent", "val": 0, "test": 0}, {"field": "queue", "val": 1, "test": 1}]
    assert found.best["test"] == score
    edit = next(asked for asked in model.requests if asked.kind == "edit")
    assert edit.section("Commonest failures").endswith("8 tasks: the field urgent was wrong")


@pytest.mark.long
def test_the_editor_sees_the_commonest_confusion_its_rows_and_the_examples_that_were_shown(model):
    def confused(asked):
        if asked.kind != "worker" or not asked.schema:
            return None
        label = truth(asked.task) if asked.section("Examples") else "billing"
        return {"answer": "account" if label == "billing" else label}

    model.script = confused
    optimize(
        tickets(20, hard=0),
        val=[*tickets(6, 1, hard=0), {"task": "invoice 1", "answer": "billing"}],
        test=0,
        model=model.name,
        rounds=4,
    )
    edit = next(asked for asked in model.requests if asked.kind == "edit")
    assert "tasks: the answer was account, and should be billing" in edit.section("Commonest failures")
    assert edit.section("Cases").count("Right answer: billing") == 3
    assert edit.section("Cases").count(" was shown: ") >= 8


@pytest.mark.long
def test_any_environments_metric_can_lead(cli, server):
    assert next(iter(cli.run("--metric", "f1")["metrics"])) == "f1"
    asked = len(server.requests)
    assert "joint_f1" in cli.run("--metric", "accuracy", "--seed", 1, status=2)["stderr"]
    assert len(server.requests) == asked


@pytest.mark.long
def test_long_free_text_brings_a_warning_and_cannot_be_scored_by_macro_f1(model, capsys):
    rows = [{"task": f"Sum up {n}.", "answer": f"Report {n} " + "says a great many things " * 4} for n in range(12)]
    optimize(rows, model=model.name, rounds=0)
    assert "--metric graded" in capsys.readouterr().err
    optimize(rows, metric="F1", model=model.name, rounds=0)
    assert "--metric graded" not in capsys.readouterr().err
    with pytest.raises(InputError, match="set of labels"):
        optimize(rows, metric="macro_f1", model=model.name)
