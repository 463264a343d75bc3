# ruff: noqa: RUF001
import pytest
from hypothesis import given
from hypothesis import strategies as st

from inherit_mas import Task
from inherit_mas.app.tasks.environment import Answer, Tasks
from inherit_mas.app.tasks.reader import TaskTable


def score(said, expected):
    return Tasks(TaskTable([], {"t": expected})).score(Task("t", ""), Answer(answer=said))


DIFFERENT = """
? | ) ] > ; ) ] | ) ] > ; ? | A ; the | A ; .5 | 5 ; -$40 | $40 ; -€40 | €40 ; \N{MINUS SIGN}4 | 4 ; -.5 | .5 ; 1/2 | 12
1/2 | 1-2 ; 3:30 | 330 ; 1,2 | 12 ; <5 | >5 ; 2^3 | 23 ; 1e-5 | 1e5 ; C++ | C ; C# | C++ ; B- | B+ ; A, B | B ; -x | x
vitamin A | vitamin ; 1.2.3 | 1.23 ; 100 | 1 ; 2 - 3 | 2 * 3 ; - $40 | $40 ; $.50 | $50
10² | 102 ; 北京 | 京北 ; 北京。 | 南京。 ; « | » ; －4 | 4 ; ไม่ | ไม
"""
SAME = """
) ] > | ) ]  > ; .5 | 0.50 ; -$40 | $-40 ; $40 | 40 ; \N{MINUS SIGN}4 | -4 ; (A) | a ; U.S. | US ; **Paris** | paris
a cat | The cat. ; 5% | 5 ; 10.0 | 10. ; COVID-19 | covid19 ; O'Neil | oneil ; +5 | 5 ; 東京 | 東京 ; 0.0 | 0
北京。 | 北京 ; «Париж» | париж ; ＢＩＬＬＩＮＧ | billing ; 《红楼梦》 | 红楼梦 ; ｶﾞｽ | ガス ; “The Wall” | wall
¿Qué? | qué ; दिल्ली। | दिल्ली ; القاهرة، | القاهرة ; ２０２４年 | 2024 年
"""


def pairs(table):
    return [pair.split(" | ") for line in table.strip().splitlines() for pair in line.split(" ; ")]


@pytest.mark.parametrize(("one", "other"), pairs(DIFFERENT))
def test_marks_that_change_the_meaning_count(one, other):
    assert score(one, other)["em"] == score(other, one)["em"] == 0


@pytest.mark.parametrize(("one", "other"), pairs(SAME))
def test_other_spellings_of_one_answer_match(one, other):
    assert score(one, other) == score(other, one) == {"em": 1, "f1": 1}


@pytest.mark.parametrize(
    ("said", "expected", "f1"),
    [("北京大学图书馆", "北京大学", 8 / 11), ("서울특별시", "서울", 4 / 7)],
)
def test_in_a_script_without_spaces_each_character_is_a_word(said, expected, f1):
    assert score(said, expected) == {"em": 0, "f1": pytest.approx(f1)}


@given(st.text().filter(str.strip), st.decimals(-100, 100, places=2), st.decimals(-100, 100, places=3))
def test_any_answer_matches_itself_and_numbers_match_by_value(text, one, other):
    assert score(text, text) == {"em": 1, "f1": 1}
    assert score(str(one + 0), str(other + 0))["em"] == (one == other)
