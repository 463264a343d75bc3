import pytest

from experiments import replayed_team
from experiments.controller_tokens import TARGETS, measure, tokenizer


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.slow
def test_five_candidates_cost_the_meta_model_and_the_judge_less_than_the_target(name, data):
    run = measure(getattr(replayed_team, name)(data), tokenizer(), limit=3)

    assert run.total("meta", "judge") <= TARGETS[name]
    assert sum(run.spent.values()) * run.tasks == pytest.approx(sum(asked.tokens for asked in run.requests))
    assert run.inherited["worker"] > 0
    assert any(asked.results for asked in run.requests)
    assert not any(result.startswith("Error: you") for asked in run.requests for result in asked.results)
