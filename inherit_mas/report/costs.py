"""What a group of rows of the view `calls` cost, as SQL expressions. Every report takes its sums from here."""

from inherit_store.schema import TOKENS


def tokens(where: str = "true") -> str:
    return f"coalesce(sum({TOKENS}) FILTER ({where}), 0)"


def dollars(where: str = "true") -> str:
    """The SQL sum of the matching calls' dollars. It is null if the price of any of them is unknown."""
    return f"if(bool_or({where} AND cost_usd IS NULL), NULL, coalesce(sum(cost_usd) FILTER ({where}), 0))"


SPENT, INHERITED = tokens("NOT inherited"), tokens("inherited")
WITHIN_RUN, FROM_EARLIER_RUNS = tokens("source_run_id = run_id"), tokens("source_run_id <> run_id")
SPENT_USD, SAVED_USD = dollars("NOT inherited"), dollars("inherited")

SPENT_AND_INHERITED = f"struct_pack(spent := {SPENT}, inherited := {INHERITED})"
LEDGER = f"struct_pack(spent_tokens := {SPENT}, inherited_tokens := {INHERITED}, spent_usd := {SPENT_USD})"
"""The `ledger` of a result in Python."""
