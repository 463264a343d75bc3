"""WorkBench (Styles et al., 2024): 690 office tasks, each answered by a plan of writes."""

from inherit_mas.environments.base import Benchmark, Source
from inherit_mas.environments.workbench.downloads import DOWNLOADS
from inherit_mas.environments.workbench.environment import WorkBench
from inherit_mas.environments.workbench.files import find_folder, read_office, read_tasks, select_domains
from inherit_mas.errors import InputError

__all__ = ["DOWNLOADS", "load"]


def load(source: Source) -> Benchmark:
    if source.corpus is not None:
        raise InputError("workbench searches its own tables, not a corpus; leave out --corpus")
    domains = select_domains(source.domains)
    folder = find_folder(source.data)
    return WorkBench(read_office(folder), read_tasks(folder, domains), domains)
