"""Reading a store: summaries, lineages and audits, as plain data."""
