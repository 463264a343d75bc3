"""Procedures pruned to one customer before any agent reads them (WARPP, arXiv 2507.19543)."""
