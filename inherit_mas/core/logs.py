"""The engine's logger. It writes to stderr, whatever the host program has made of structlog's global settings."""

import sys
from typing import Any


def log() -> Any:
    import structlog  # late, because most commands log nothing

    # Values are shown by their repr, so escape sequences in them stay text.
    renderer = structlog.dev.ConsoleRenderer(colors=False, repr_native_str=True, pad_event_to=0, pad_level=False)
    # Made anew each time, so that it follows stderr into a live progress display.
    return structlog.wrap_logger(structlog.PrintLogger(sys.stderr), [structlog.processors.add_log_level, renderer])
