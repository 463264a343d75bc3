"""WARPP (arXiv 2507.19543): 250 customers of a bank, an airline and a hospital, served by procedure."""

from inherit_mas.benchmarks.base import Benchmark, Source
from inherit_mas.benchmarks.warpp.downloads import DOWNLOADS

__all__ = ["DOWNLOADS", "load"]

FLAGS = ("domains", "arm")


def load(source: Source) -> Benchmark:
    from inherit_mas.benchmarks.warpp.environment import Warpp
    from inherit_mas.benchmarks.warpp.files import read_customers
    from inherit_mas.benchmarks.warpp.trajectory import DEFAULT_ARM, read_arm

    arm = read_arm(source.arm or DEFAULT_ARM)
    return Warpp(read_customers(source.data, source.domains), arm)
