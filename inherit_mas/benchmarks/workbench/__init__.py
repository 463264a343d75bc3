"""WorkBench (Styles et al., 2024): 690 office tasks, each answered by a plan of writes."""

from inherit_mas.benchmarks.base import Benchmark, Source
from inherit_mas.benchmarks.workbench.downloads import DOWNLOADS
from inherit_mas.benchmarks.workbench.environment import WorkBench
from inherit_mas.benchmarks.workbench.files import find_folder, read_office, read_tasks, select_domains

__all__ = ["DOWNLOADS", "load"]

FLAGS = ("domains",)


def load(source: Source) -> Benchmark:
    domains = select_domains(source.domains)
    folder = find_folder(source.data)
    return WorkBench(read_office(folder), read_tasks(folder, domains), domains)
