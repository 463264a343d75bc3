"""WARPP (arXiv 2507.19543): 250 customers of a bank, an airline and a hospital, served by procedure."""

from inherit_mas.benchmarks.base import Benchmark, Source
from inherit_mas.benchmarks.warpp.downloads import DOWNLOADS
from inherit_mas.core.declared import Declared, setting

__all__ = ["DOWNLOADS", "Options", "load"]


class Options(Declared, frozen=True):
    """WARPP's own flags."""

    domains: tuple[str, ...] = setting((), "Only these domains, with commas.", "NAMES")
    arm: str = setting("personalised", "The team that serves a customer: single, split or personalised.")


def load(source: Source) -> Benchmark:
    from inherit_mas.benchmarks.warpp.environment import Warpp
    from inherit_mas.benchmarks.warpp.files import read_customers
    from inherit_mas.benchmarks.warpp.trajectory import read_arm

    options = source.read(Options)
    arm = read_arm(options.arm)
    return Warpp(read_customers(source.data, options.domains), arm)
