"""The tokens and tools that pruning takes out of every fulfilment request, for each of WARPP's intents.

    python -m experiments.procedure_pruning [--data FOLDER]

No model takes part: the procedures and the tools' schemas are counted as they would be sent.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from experiments.controller_tokens import Count, tokenizer
from experiments.plan_checks import print_table
from inherit_mas.benchmarks.warpp.files import Customer, read_customers
from inherit_mas.benchmarks.warpp.spec import Reply
from inherit_mas.benchmarks.warpp.tools import fulfilment_tools
from inherit_mas.core.errors import InputError
from inherit_mas.core.text import as_text
from inherit_mas.extensions.procedures.procedure import Procedure
from inherit_mas.runtime.spec import ToolSchemas


class Size(NamedTuple):
    tools: float
    procedure_tokens: float
    schema_tokens: float

    @property
    def tokens(self) -> float:
        return self.procedure_tokens + self.schema_tokens


def measure(customers: Iterable[Customer], count: Count) -> dict[str, tuple[Size, Size]]:
    """By intent, the mean size of the full procedure and of the pruned one."""

    def size(customer: Customer, procedure: Procedure) -> Size:
        tools = [tool for tool in fulfilment_tools(customer, [customer.intent]) if tool.name in procedure.tools]
        return Size(len(tools), count(str(procedure)), count(as_text(list(ToolSchemas(Reply, tools).specs.values()))))

    def mean(sizes: Iterable[Size]) -> Size:
        return Size(*map(fmean, zip(*sizes, strict=True)))

    groups = defaultdict(list)
    for customer in customers:
        groups[customer.intent.name].append(customer)
    return {
        intent: (
            mean(size(customer, customer.intent.procedure) for customer in group),
            mean(size(customer, customer.intent.procedure.pruned(customer.profile)) for customer in group),
        )
        for intent, group in groups.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="the data folder")
    try:
        customers = read_customers(parser.parse_args().data, ())
    except InputError as error:
        parser.error(str(error))
    rows = [
        [
            intent,
            f"{full.tools:.0f} → {pruned.tools:.1f}",
            f"{full.procedure_tokens:,.0f} → {pruned.procedure_tokens:,.0f}",
            f"{full.schema_tokens:,.0f} → {pruned.schema_tokens:,.0f}",
            f"{full.tokens - pruned.tokens:,.0f} ({1 - pruned.tokens / full.tokens:.0%})",
        ]
        for intent, (full, pruned) in measure(customers.values(), tokenizer()).items()
    ]
    print_table(["Intent", "Tools", "Tokens of the procedure", "Tokens of the tools", "Tokens removed"], rows)


if __name__ == "__main__":
    main()
