"""AppBench (Wang et al., 2024): 801 requests, each answered by a plan of calls to apps' APIs."""

from inherit_mas.benchmarks.appbench.downloads import DOWNLOADS, SPLITS
from inherit_mas.benchmarks.base import Benchmark, Source
from inherit_mas.core.declared import Declared, setting
from inherit_mas.core.errors import InputError

__all__ = ["DOWNLOADS", "Options", "load"]


class Options(Declared, frozen=True):
    """AppBench's own flags."""

    split: tuple[str, ...] = setting((), f"Only these splits, with commas: {', '.join(SPLITS)}.", "NAMES")
    catalogue: str = setting("flat", "Offer every app, or pick some first.", "flat|hierarchical")


def load(source: Source) -> Benchmark:
    from inherit_mas.benchmarks.appbench.environment import AppBench
    from inherit_mas.benchmarks.appbench.files import find_files, read_cases

    options = source.read(Options)
    catalogue = options.catalogue.strip().lower()
    if catalogue not in ("flat", "hierarchical"):
        raise InputError(f"--catalogue is flat or hierarchical, not {options.catalogue!r}")
    return AppBench(read_cases(find_files(source.data, options.split)), picks_apps=catalogue == "hierarchical")
