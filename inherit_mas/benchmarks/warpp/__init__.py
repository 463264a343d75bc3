"""WARPP (arXiv 2507.19543): 250 customers of a bank, an airline and a hospital, served by procedure."""

from inherit_mas.benchmarks.base import Benchmark, Source
from inherit_mas.core.declared import Declared, setting
from inherit_mas.data import Download

# The files are pinned to one commit of the benchmark's repository.
_ORIGIN = "https://raw.githubusercontent.com/emiliamazzo/WARPP/d1119389fffa5c3c515157f851d9d109371f702c"

_SHA256 = {
    "test_data/ComplexHospital/process_payment/full_workflow.json": (
        "9c35434d87a0adaa05cef82f9a9f7f278ba5161099d51b431851464c1da672ea"
    ),
    "test_data/IntermediateFlights/book_flight/full_workflow.json": (
        "fc12e3e5c215982bd6040a1fbf90afb869bdd4c16584775d44c6d88c2b81770c"
    ),
    "test_data/IntermediateFlights/cancel_flight/full_workflow.json": (
        "e4d6eff75056387710289fe1dea0ba0c5a19849c6831de69df96be2b3df371b3"
    ),
    "test_data/SimpleBanking/update_address/full_workflow.json": (
        "cee7fe0a3dc09525c807a3a8e1c2c45f0a6a4630f5c35f206f3805ed434efd9c"
    ),
    "test_data/SimpleBanking/withdraw_retirement_funds/full_workflow.json": (
        "958a40ee3f4f288e7a4fb0bb8afc0466d7e5cb5cd1a89b3f5aa246cc01910260"
    ),
    "test_data/authenticator_workflow.json": ("7b11a1667981c6e23ff895eed7a81391dce48280984f641d17ba31615db9344c"),
    "test_data/orchestrator_workflow.json": ("9bf21f22030c238d0e6eb241397ebe46129e3146e697db3be65522ef27817597"),
    "output/dynamic_results/gpt/react/banking_final.json": (
        "6b5fc612b7e000478da6616f73a3d61dcd5fa7435e2ee1f5bd6347c29886d5d7"
    ),
    "output/dynamic_results/gpt/react/flights_final.json": (
        "6797aebe7b08e48cc3ef93900958fb76facb7643a5d7a04707e63edaeeb432aa"
    ),
    "output/dynamic_results/gpt/react/hospital_final.json": (
        "670c3de5b8cb1e976a2bb324aafd80aaa547690b97fb127506e225ccf7338ef2"
    ),
}

DOWNLOADS = {"warpp": [Download(f"{_ORIGIN}/{path}", f"warpp/{path}", sha256) for path, sha256 in _SHA256.items()]}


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
