"""The environment of the built-in example."""

from collections.abc import Sequence

from inherit_mas.benchmarks.hotpotqa.environment import HotpotQA
from inherit_mas.core.errors import InputError


class Example(HotpotQA):
    """HotpotQA's tools, checks and metrics, over the few questions that come with the package."""

    name = "example"
    paragraphs_per_search = 3

    def paper_task_ids(self) -> Sequence[str]:
        raise InputError("example is not in the paper; use --tasks paper with hotpotqa or workbench")
