"""A team over HTTP: a thin layer over `Team`. It needs the `serve` extra."""
