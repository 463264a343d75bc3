"""Procedures pruned to one customer before any agent reads them (WARPP, arXiv 2507.19543)."""

from inherit_mas.extensions.procedures.admission import admit, admitted
from inherit_mas.extensions.procedures.vetting import vet

__all__ = ["admit", "admitted", "vet"]
