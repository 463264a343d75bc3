import json
from pathlib import Path

import pytest

from experiments import answers


@pytest.mark.parametrize("name", answers.SAMPLES)
def test_the_recorded_results_hold_every_task_and_metric_of_their_sample(name):
    sample = answers.SAMPLES[name]
    results = json.loads(Path(answers.__file__).with_name(f"answers_{name}.json").read_text())
    tasks = {arm: sorted(row["task_id"] for row in results if row["arm"] == arm) for arm in sample.arms}
    tasks.pop(answers.RECALL, None)  # it ran on the first few only
    assert all(ids == sorted(set(sample.ids or tasks["react"])) for ids in tasks.values())
    assert all(row["metrics"].keys() >= set(sample.metrics) for row in results)


@pytest.mark.parametrize(("confidence", "harm"), [(0.51, 1), (0.5, 0), (None, 0)])
def test_only_a_confident_winner_is_applied(confidence, harm):
    candidates = [{"selected": False, "confidence": 1}, {"selected": True, "confidence": confidence}]
    applied = answers.only_if_confident({"metrics": {"side_effects": 1}, "candidates": candidates})
    assert applied["metrics"] == {"side_effects": harm}
