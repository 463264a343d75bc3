"""AppBench (Wang et al., 2024): 801 requests, each answered by a plan of calls to apps' APIs."""

from inherit_mas.benchmarks.appbench.environment import AppBench
from inherit_mas.benchmarks.appbench.files import DOWNLOADS, find_files, read_cases
from inherit_mas.benchmarks.base import Benchmark, Source
from inherit_mas.core.errors import InputError

__all__ = ["DOWNLOADS", "load"]

FLAGS = ("split", "catalogue")


def load(source: Source) -> Benchmark:
    catalogue = (source.catalogue or "flat").strip().lower()
    if catalogue not in ("flat", "hierarchical"):
        raise InputError(f"--catalogue is flat or hierarchical, not {source.catalogue!r}")
    cases = read_cases(find_files(source.data, source.split))
    return AppBench(cases, picks_apps=catalogue == "hierarchical")
