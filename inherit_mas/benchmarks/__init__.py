"""Benchmarks, one folder each, found by the folder's name.

A folder's `__init__.py` has `load(source) -> Benchmark`, and may have `Options` (its own flags) and `DOWNLOADS`.
Every `run` reads each of these files for its flags, so `load` imports what is slow.
"""

import pkgutil

NAMES = sorted(module.name for module in pkgutil.iter_modules(__path__) if module.ispkg)
