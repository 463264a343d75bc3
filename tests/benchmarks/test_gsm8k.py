import json
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inherit_mas.benchmarks import gsm8k
from inherit_mas.benchmarks.base import Source
from inherit_mas.benchmarks.gsm8k import number_in

PROBLEMS = [
    {"question": "What are 5 boxes of 250 nails?", "answer": "5 * 250 = 1250 GOLD-WORKING\n#### 1,250"},
    {"question": "It is 2 degrees and falls by 5. What is it now?", "answer": -3},
]


def write(name, records):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return name


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *[(text, 1250) for text in ("1250", "1,250", "$1,250.00", "1250.0", " 1250 nails.", "5 * 250\n#### 1250")],
        *[(text, -3) for text in ("-3", "-$3", "$-3", "\N{MINUS SIGN}3")],
        (".5", Decimal("0.5")),
        ("40%", 40),
        *[(text, None) for text in ("", "twelve", "12 or 13", "1,25", "1,2500", "1/2", "1.2.3", "7 ####")],
    ],
)
def test_an_answer_is_read_as_its_one_number(text, number):
    assert number_in(text) == number


@given(st.integers(), st.sampled_from(["{}", "{:,}", "${:,}.00", "It is {}.", "1 + 1 #### {:,}"]))
def test_any_integer_is_read_however_it_is_written(number, form):
    assert number_in(form.format(number)) == number


def test_a_run_is_scored_and_its_predictions_score_the_same(cli, server):
    answers = {"nails": "$1,250.0", "degrees": "-3 or 3"}

    def script(asked):
        if asked.schema and asked.kind == "worker":
            return {"working": "So.", "answer": next(a for word, a in answers.items() if word in asked.prompt)}

    server.script = script
    write("data/gsm8k/test.jsonl", PROBLEMS)
    run = cli.run("--data", "data", "--limit", 2, "--candidates", 1, env="gsm8k")
    assert run["metrics"] == {"accuracy": 0.5}
    assert [candidate["valid"] for candidate in cli.candidates(run)] == [True, False]
    assert not any(asked.tools or "GOLD" in asked.text for asked in server.requests)
    cli("export", "predictions", "--out", "out.jsonl")
    assert cli("score", "gsm8k", "out.jsonl", "--data", "data", "--json").json == run["metrics"]


@pytest.mark.parametrize(("more", "accuracy"), [([], 1), ([{"task_id": " 1", "answer": None}], 0.5)])
def test_a_file_is_scored_over_the_problems_that_it_names(cli, more, accuracy):
    files = write("out.jsonl", [{"task_id": 2, "answer": -3}, *more]), "--data", write("own.jsonl", PROBLEMS)
    assert cli("score", "gsm8k", *files, "--json").json == {"accuracy": accuracy}


@pytest.mark.parametrize(
    ("problems", "predictions", "message"),
    [
        ([{"question": "Why?", "answer": "2 + 2 = 4"}], [], "own.jsonl, line 1: the answer must be one number"),
        ([{"question": " ", "answer": "4"}], [], "own.jsonl, line 1: question"),
        (PROBLEMS, [{"task_id": "3", "answer": "4"}], "line 1: there is no task '3'"),
        (PROBLEMS, [{"task_id": "1", "answer": "4"}] * 2, "line 2: a second prediction"),
        (PROBLEMS, [{"task_id": "1"}], "line 1: answer"),
    ],
)
def test_a_bad_file_is_refused_by_its_line(cli, problems, predictions, message):
    files = write("out.jsonl", predictions), "--data", write("own.jsonl", problems)
    assert message in cli("score", "gsm8k", *files, status=2).err


def test_missing_data_names_the_command_that_fetches_it(cli):
    assert "data get gsm8k" in cli("run", "gsm8k", "--data", ".", status=2).err


def test_every_published_solution_scores_as_right(data, tmp_path):
    path = data / "gsm8k/test_first300.jsonl"
    solutions = [json.loads(line)["answer"] for line in path.read_text("utf-8").splitlines()]
    benchmark = gsm8k.load(Source(path))

    def accuracy(answers):
        records = [{"task_id": number, "answer": answer} for number, answer in enumerate(answers, 1)]
        return [row["accuracy"] for row in benchmark.score_file(write(tmp_path / "out.jsonl", records)).values()]

    assert accuracy(solutions) == [1] * 300
    assert accuracy(int(text.split()[-1].replace(",", "")) + 1 for text in solutions) == [0] * 300
