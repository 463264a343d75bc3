"""What the judge is shown of a candidate's observations."""

from collections.abc import Sequence
from typing import Any

from inherit_mas.tools.tool import Observation


def digest_observations(task: str, output: Any, observations: Sequence[Observation]) -> str:
    """Each observation once."""
    return "\n".join(dict.fromkeys(f"{seen.call} -> {seen.result}" for seen in observations))
