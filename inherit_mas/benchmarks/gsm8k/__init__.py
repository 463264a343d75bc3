"""GSM8K (Cobbe et al., 2021): grade-school word problems, each answered by one number."""

from inherit_mas.benchmarks.base import Benchmark, Source
from inherit_mas.benchmarks.gsm8k.files import DOWNLOADS, find_problems

__all__ = ["DOWNLOADS", "load"]


def load(source: Source) -> Benchmark:
    from inherit_mas.benchmarks.gsm8k.environment import GSM8K

    return GSM8K(find_problems(source.data))
