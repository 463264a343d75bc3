"""Workflows and their edits: pure data, no I/O."""
