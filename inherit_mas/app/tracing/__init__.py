"""`--trace`: a run's events as OpenTelemetry spans. Importing this needs no extra."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from inherit_mas.core.errors import missing_extra
from inherit_mas.core.events import Subscriber
from inherit_mas.runtime.ledger import Ledger


def require_tracing() -> None:
    """Raises InputError if the extra is missing, or the variables ask for what cannot be done."""
    try:
        from inherit_mas.app.tracing.export import destination
    except ModuleNotFoundError as error:
        raise missing_extra("trace", "--trace") from error
    destination()


def span_maker(run_id: str) -> Subscriber:
    from inherit_mas.app.tracing.export import destination
    from inherit_mas.app.tracing.spans import Spans

    return Spans(destination().tracer, run_id)


@asynccontextmanager
async def traced(ledger: Ledger) -> AsyncIterator[None]:
    """Trace a run until the block ends, and then send what is left."""
    from inherit_mas.app.tracing.export import destination

    ledger.subscribers.append(span_maker(ledger.run_id))
    try:
        yield
    finally:
        await asyncio.to_thread(destination().flush)
