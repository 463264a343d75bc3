"""Procedures pruned to one customer before any agent reads them (WARPP, arXiv 2507.19543)."""

from inherit_mas.extensions.procedures.personal import as_written, personalised, vet

__all__ = ["as_written", "personalised", "vet"]
