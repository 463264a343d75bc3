import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from inherit_mas.core.evidence import MAX_CHARS, digest_observations
from inherit_mas.core.tool import Observation
from inherit_mas.tools.plan import Action

FILLER = "lorem ipsum " * 12
MAIL = [
    {"id": "m1", "day": "2024-01-03", "body": f"{FILLER}invoice overdue"},
    {"id": "m2", "day": "2024-01-02", "body": f"{FILLER}parcel shipped"},
    {"id": "m3", "day": "2024-01-01", "body": f"{FILLER}code X77"},
]


class Plan(BaseModel):
    actions: list[Action]


def plan(**arguments):
    return Plan(actions=[Action(tool="write", arguments=arguments)])


def seen(result, **arguments):
    return Observation("find", arguments, result if isinstance(result, str) else json.dumps(result))


def test_what_repeats_is_said_once_and_every_call_is_shown():
    a, b, c = ({"id": id, "size": size, "kind": "box"} for id, size in [("a", 1), ("b", 2), ("c", "x|y")])
    listed = {"columns": list(b), "rows": [list(b.values()), list(c.values())]}
    observations = [seen([a, b], q=1), seen([], q=2), seen([a, b], q=1), seen(listed, q=3), seen([], q=4)]
    assert digest_observations("", None, observations).splitlines() == [
        *("find(q=1) -> 2 rows, all with kind=box", "id|size", "a|1", "b|2"),
        "find(q=2); find(q=4) -> []",
        *("find(q=3) -> 2 rows, all with kind=box", "id|size", "b as above", 'c|"x|y"'),
    ]


def test_a_first_cell_that_names_two_rows_is_no_reference():
    one, two = {"day": "Monday", "visits": 1}, {"day": "Monday", "visits": 2}
    assert digest_observations("", None, [seen([one, two], q=1), seen([two], q=2)]).endswith("Monday|2")


def test_numbers_by_day_are_all_kept():
    series = {"2023-10-31": 4, "2023-11-01": 0, "2023-11-02": 2.125}
    expected = "find() -> 2023-10 by day: 31=4\n2023-11 by day: 01=0 02=2.125"
    assert digest_observations("", plan(day="2023-11-01"), [seen(series)]) == expected


@pytest.mark.parametrize(
    ("task", "output", "whole"),
    [
        ("", plan(id="m1"), ["m1"]),
        ("", plan(id="m1", text="Use x77."), ["m1", "m3"]),
        ("Once the parcel is out, pay", plan(id="m1"), ["m1", "m2"]),
        ("", plan(id="m1", text="lorem"), ["m1"]),
        ("", plan(text="nothing in these rows"), ["m1", "m2", "m3"]),
        ("", {"note": "m1 is fine", "actions": []}, ["m1", "m2", "m3"]),
        ("", None, ["m1", "m2", "m3"]),
    ],
)
def test_only_long_cells_of_rows_passed_over_are_cut(task, output, whole):
    text = digest_observations(task, output, [seen(MAIL)])
    assert [row["id"] for row in MAIL if row["body"] in text] == whole
    assert text.count("[cut: ") == 3 - len(whole)
    assert all(f"{row['id']}|{row['day']}|" in text for row in MAIL)


def test_a_row_stays_whole_if_any_result_needs_it():
    text = digest_observations("", plan(id="m1"), [seen(MAIL, q=1), seen(MAIL[1:2], q=2)])
    assert text.count("parcel shipped") == 1
    assert "X77" not in text


def test_lines_of_text_are_treated_as_rows():
    lines = [f"{FILLER}Danube", f"{FILLER}Rhine"]
    text = digest_observations("", {"answer": "Danube"}, [seen("\n".join(lines))])
    assert lines[0] in text
    assert "Rhine" not in text
    assert text.endswith("more characters]")


def test_past_the_limit_rows_are_counted_and_the_one_used_is_kept():
    rows = [{"id": f"r{n}", "text": f"{n:080}"} for n in range(3000)]
    text = digest_observations("", plan(id="r2999"), [seen(rows)])
    assert len(text) < MAX_CHARS + 500
    assert f"r2999|{2999:080}" in text
    shown = sum(line.startswith("r") for line in text.splitlines())
    assert text.endswith(f"[cut: {3000 - shown} of 3000 rows, for lack of room]")


@pytest.mark.parametrize("result", ["", "Error: no", '[{"id": "a"}, {"i', "[{}]", '{"a": 1}', "[" * 5000], ids=len)
def test_any_other_result_is_shown_as_it_is(result):
    assert digest_observations("", None, [seen(result)]) == f"find() -> {result}"


CELLS = st.text("abc ", max_size=150)


@given(st.lists(st.lists(st.fixed_dictionaries({"id": CELLS, "x": CELLS, "y": CELLS}), max_size=4), max_size=4))
def test_an_empty_plan_keeps_every_cell(results):
    text = digest_observations("", Plan(actions=[]), [seen(rows, q=n) for n, rows in enumerate(results)])
    assert all(cell in text for rows in results for row in rows for cell in row.values())
