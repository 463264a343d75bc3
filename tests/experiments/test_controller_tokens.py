import pytest

from experiments import replayed_team
from experiments.controller_tokens import TARGETS, measure, tokenizer


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.slow
def test_five_candidates_stay_within_their_cost(name, data):
    run = measure(getattr(replayed_team, name)(data), tokenizer(), limit=3)

    # Means over three tasks, with room for their spread.
    controller, in_all = {"workbench": (18_000, 55_000), "hotpotqa": (12_500, 60_000)}[name]
    assert run.total("meta", "judge") <= controller
    assert run.total("meta", "judge", "worker") <= in_all
    assert sum(run.spent.values()) * run.tasks == pytest.approx(sum(asked.tokens for asked in run.requests))
    assert run.inherited["worker"] > 0
    assert any(asked.results for asked in run.requests)
    assert not any(result.startswith("Error: you") for asked in run.requests for result in asked.results)
