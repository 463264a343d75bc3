"""A model that is always right scores 1, for any output type, script and file format, and a wrong one does not."""

# ruff: noqa: RUF001
import csv
import json
import random
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Literal

import duckdb
import pytest
import xlsxwriter
from pydantic import BaseModel, Field, create_model
from typing_extensions import TypedDict

from inherit_mas import Node, Store, Team, Workflow, evolve, evolve_many, optimize
from inherit_mas.testing import ScriptedModel

TEXTS = {
    "billing": "Billing.",
    "urgent": "ｕｒｇｅｎｔ",
    "北京": "北京。",
    "Париж": "«Париж»",
    "القاهرة": "القاهرة،",
    "दिल्ली": "दिल्ली।",
    "กรุงเทพ": "กรุงเทพ",
    "007": "007",
}
"""Each gold answer, with a way to say it."""
SCALARS = [
    (str, list(TEXTS.items())),
    (int, [(0, 0), (-4, -4), (1200, 1200)]),
    (float, [(0.1, 0.1), (2, 2.0), (-1e-7, -1e-7)]),
    (bool, [(True, True), (False, False)]),
    (bool, [(1, True), (0, False)]),
    (date, [("2024-02-01", "2024-02-01"), ("1999-12-31", "1999-12-31")]),
    (Literal["north", "東", "1"], [("north", "North"), ("東", "東"), ("1", 1)]),
]


@pytest.fixture
def model(stores_in_memory, tmp_path, monkeypatch):
    """It gives the reply that `model.replies` has for the task."""
    monkeypatch.chdir(tmp_path)
    with ScriptedModel(lambda asked: scripted.replies[asked.task] if asked.kind == "worker" else None) as scripted:
        yield scripted


def alone(**node):
    return Workflow(nodes=[Node(id="only", role="integrator", instruction="Do it.", **node)])


def rows_for(model, pairs, output=None):
    """Rows with these gold answers, for which the model is made to say the second of each pair."""
    is_whole = BaseModel in getattr(output, "__mro__", ())
    model.replies = {f"Row {n}": said if is_whole else {"answer": said} for n, (_, said) in enumerate(pairs)}
    return [{"task": f"Row {n}", "answer": gold} for n, (gold, _) in enumerate(pairs)]


def scores(model, rows, output):
    batch = evolve_many(rows, output=output, model=model.name, workflow=alone(), candidates=1)
    assert not any(asked.is_repair for asked in model.requests)
    return [result.metrics and result.metrics["em"] for result in batch]


def drawn_type(rng, depth):
    """A type, and a function that draws a gold answer of it together with a right reply."""
    kind = rng.choice(["scalar", "set", "list", "optional", "object", "object"] if depth else ["scalar"])
    if kind in ("scalar", "set"):
        scalar, pairs = rng.choice(SCALARS)
        if kind == "scalar":
            return scalar, lambda: rng.choice(pairs)

        def draw_set():
            some = rng.sample(pairs, rng.randint(0, len(pairs)))
            return [gold for gold, _ in some], [said for _, said in reversed(some)]

        return set[scalar], draw_set
    inner, draw = drawn_type(rng, depth - 1)
    if kind == "optional":
        return inner | None, lambda: rng.choice([(None, None), draw()])

    def draw_list():
        items = [draw() for _ in range(rng.randint(0, 3))]
        return [gold for gold, _ in items], [said for _, said in items]

    def draw_object():
        gold, said = {}, {"note": None, "count": 1}
        gold["part"], said["part"] = draw()
        for name, value in rng.sample([("note", "fragile"), ("count", 5)], rng.randint(0, 2)):
            gold[name] = said[name] = value
        return gold, said

    if kind == "list":
        return list[inner], draw_list
    return create_model(f"Level{depth}", part=(inner, ...), note=(str | None, None), count=(int, 1)), draw_object


def saved(rows, form):
    """The rows as a file. A table holds lists and objects as JSON, or in a TSV as pandas writes them."""
    if form == "list":
        return rows
    spell = repr if form == "tsv" else json.dumps
    cells = [[spell(c) if isinstance(c, list | dict) else c for c in row.values()] for row in rows]
    path, table = f"rows.{form}", [list(rows[0]), *cells]
    if form in ("csv", "tsv"):
        with Path(path).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, "excel" if form == "csv" else "excel-tab").writerows(table)
    elif form == "xlsx":
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for number, line in enumerate(table):
                sheet.write_row(number, 0, line)
    else:
        with Path("rows.jsonl").open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
        if form == "parquet":
            duckdb.read_json("rows.jsonl").write_parquet(path)
    return path


FORMS = ["list", "jsonl", "csv", "tsv", "xlsx", "parquet"]


@pytest.mark.parametrize("seed", range(30))
def test_a_model_that_is_always_right_scores_one(model, seed):
    output, draw = drawn_type(random.Random(seed), depth=3)
    rows = rows_for(model, [draw() for _ in range(3)], output)
    assert scores(model, saved(rows, FORMS[seed % len(FORMS)]), output) == [1, 1, 1], (output, rows)


class Address(BaseModel):
    city: str
    zip_code: str | None = Field(None, alias="zip")
    tags: set[str] = Field(default_factory=set)


class Letter(BaseModel):
    reason: str
    answer: Address


class Tree(BaseModel):
    marks: set[int] = set()
    kids: list["Tree"] = []


class Note(TypedDict, total=False):
    text: str | None


WIEN = {"city": "Wien", "zip": None, "tags": []}


@pytest.mark.long
@pytest.mark.parametrize(
    ("output", "gold", "right", "wrong"),
    [
        (list[str], ["billing", "urgent"], ["billing", "urgent"], [["billing"], ["urgent", "billing"], []]),
        (list[str], [["a"], ["b", "c"]], ["b", "c"], [["a", "b", "c"]]),
        (list[str], "billing", ["billing"], [[]]),
        (list[int], [], "[]", [[0]]),
        (list[int], [1, 2], "[1, 2]", [[12], [1, -2]]),
        (set[str], {"a", "b"}, ["B", "a"], [["a"], ["a", "b", "c"]]),
        (tuple[str, bool], ["a", 1], ["a", True], [["a", False]]),
        (dict[str, int], {"a": 1}, {"a": 1}, [{"b": 1}, {}]),
        (str | None, None, None, ["", "null"]),
        (str | None, "null", "null", [None]),
        (bool, 0, False, [True]),
        (datetime, "2024-01-02 10:00+01:00", "2024-01-02T09:00:00Z", ["2024-01-02T10:00:00Z"]),
        (Note, {}, {"text": None}, [{"text": "a"}]),
        (Tree, {"kids": [{"marks": [0, 8]}]}, {"kids": [{"marks": [8, 0]}]}, [{"kids": [{"marks": [8]}]}]),
        (int, [3, "4"], 4, [34]),
        (None, ["Vienna", 1.0], "1", ["Vienna 1"]),
        (Address, {"city": "Wien"}, WIEN, [WIEN | {"zip": "1010"}, WIEN | {"tags": ["a"]}]),
        (Address, Address(city="Wien", zip="1010"), WIEN | {"zip": "1010"}, [WIEN]),
        (Address, {"city": "Wien", "zip": 1010}, WIEN | {"zip": "1010"}, [WIEN]),
        (Letter, {"city": "Wien"}, {"reason": "r", "answer": WIEN}, [{"reason": "r", "answer": {"city": "Graz"}}]),
    ],
)
def test_a_wrong_answer_does_not(model, output, gold, right, wrong):
    rows = rows_for(model, [(gold, said) for said in (right, *wrong)], output)
    assert scores(model, rows, output) == [1] + [0] * len(wrong)


def test_no_output_is_not_the_answer_null(model):
    model.replies = {"Row": "I cannot say."}
    batch = evolve_many([{"task": "Row", "answer": None}], output=int | None, model=model.name, workflow=alone())
    assert batch.metrics["em"] == 0


def test_a_label_is_repaired_where_two_could_be_meant(model):
    rows = rows_for(model, [("mW", "Mw")])
    assert evolve_many(rows, output=Literal["mW", "MW"], model=model.name, workflow=alone())[0].output is None


def test_the_user_is_told_of_answers_that_are_null_or_do_not_fit(model, capsys):
    assert scores(model, rows_for(model, [(1, 1), ("n/a", 2), (None, None)]), int | None) == [1, 0, 1]
    said = " ".join(capsys.readouterr().err.split())
    assert "In 1 row it is empty, so the right output is null. In 1 row it is not a value" in said and "'n/a'" in said


def test_the_store_holds_gold_and_output_as_values_with_sets_in_order(model):
    scores(model, rows_for(model, [(list("fedcba"), list("cadfeb")), (None, None), ([], [])]), set[str] | None)
    with Store("inherit.duckdb") as store:
        stored = store.sql("SELECT gold::VARCHAR AS gold, output FROM results ORDER BY gold")
        assert [(json.loads(row["gold"]), row["output"]["answer"]) for row in stored] == [
            (value, value) for value in (list("abcdef"), [], None)
        ]


def search(model, rows, **more):
    shown = alone(examples={"pick": "fixed", "count": 6})
    return optimize(rows, model=model.name, workflow=shown, rounds=0, **more)


def test_a_worked_example_shows_the_whole_value(model):
    rows = rows_for(model, [(tags, tags) for tags in [["billing", "urgent"], []] * 6])
    assert search(model, rows, output=list[str]).best["test"] == 1
    shown = {line for line in model.requests[-1].section("Examples").splitlines() if line.startswith("Answer")}
    assert shown == {'Answer: ["billing","urgent"]', "Answer: []"}


@pytest.mark.long
@pytest.mark.parametrize(
    ("labels", "form", "output", "served"),
    [
        ([False, True] * 6, "jsonl", None, False),
        ([False, True] * 6, "xlsx", None, False),
        ([False, True] * 6, "list", str, "false"),
        (["False", "True"] * 6, "jsonl", None, "False"),
        ([0, 1] * 6, "parquet", None, 0),
        ([0, 1] * 6, "csv", bool, False),
        ([0, 1] * 6, "csv", None, "0"),
        ([7] + [0, 1] * 6, "list", None, 7),
    ],
)
def test_labels_keep_their_type_through_a_search_its_file_and_serving(model, labels, form, output, served):
    rows = rows_for(model, [(label, str(label)) for label in labels])
    found = search(model, saved(rows, form), output=output)
    found.team.save("team.json")
    for team in (found.team, Team.load("team.json")):
        assert repr(team.run("Row 0")) == repr(served)
    assert found.best["test"] == 1


@pytest.mark.long
def test_a_metric_gets_a_label_as_its_row_has_it(model):
    rows = rows_for(model, [(label, str(label)) for label in [False, True] * 6])
    for form in ("csv", "jsonl"):
        assert search(model, saved(rows, form), metric=lambda output, row: output == row["answer"]).best["test"] == 1


def test_a_node_with_tools_is_told_the_rules_of_its_output_at_once(model):
    class Invoice(BaseModel):
        due: date | None
        code: str = Field(pattern=r"^[A-Z]{3}$")
        stars: list[Annotated[int, Field(ge=1, le=5)]] = Field(max_length=2)

    def look_up(code: str) -> str:
        return code

    model.replies = {"Bill it.": {"due": None, "code": "ABC", "stars": []}}
    evolve("Bill it.", output=Invoice, tools=[look_up], model=model.name, workflow=alone(tools=["look_up"]))
    assert model.requests[0].system.endswith(
        '"due": string <format: date>|null, "code": string <pattern: ^[A-Z]{3}$>, '
        '"stars": [integer <minimum: 1, maximum: 5>, ...] <maxItems: 2>}'
    )
