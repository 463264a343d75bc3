"""WorkBench (Styles et al., 2024): 690 office tasks, each answered by a plan of writes."""

from inherit_mas.benchmarks.base import Benchmark, Source
from inherit_mas.benchmarks.workbench.downloads import DOWNLOADS
from inherit_mas.core.declared import Declared, setting

__all__ = ["DOWNLOADS", "Options", "load"]


class Options(Declared, frozen=True):
    """WorkBench's own flags."""

    domains: tuple[str, ...] = setting((), "Only these domains, with commas.", "NAMES")


def load(source: Source) -> Benchmark:
    from inherit_mas.benchmarks.workbench.environment import WorkBench
    from inherit_mas.benchmarks.workbench.files import find_folder, read_office, read_tasks, select_domains

    domains = select_domains(source.read(Options).domains)
    folder = find_folder(source.data)
    return WorkBench(read_office(folder), read_tasks(folder, domains), domains)
