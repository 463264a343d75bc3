"""Each benchmark's gold answer, which is stored beside the output."""

import json

import pytest

from inherit_mas.app.loader import load_environment
from inherit_mas.benchmarks.base import Source
from inherit_mas.benchmarks.warpp.spec import Handled
from inherit_mas.tools.plan import with_plan


@pytest.mark.long
@pytest.mark.parametrize("name", ["gsm8k", "workbench", "appbench", "warpp"])
def test_the_gold_answer_given_as_an_output_scores_in_full(data, name):
    environment = load_environment(name, Source())
    task = environment.tasks()[0]
    gold = json.loads(json.dumps(environment.gold(task)))
    if name == "gsm8k":
        output = environment.output(answer=gold)
    elif name == "warpp":
        output = Handled.model_construct(**gold)
    else:
        output = with_plan(environment.output, [tool for tool in environment.tools(task) if tool.writes])(**gold)
    assert next(iter(environment.score(task, output).values())) == 1
