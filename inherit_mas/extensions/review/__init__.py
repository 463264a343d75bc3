"""Reviewing a plan step by step before anything runs (arXiv 2602.14955). A workflow is such a plan."""
