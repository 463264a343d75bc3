"""Tools, and the plans of writes that stand in for calling them during evolution."""
