"""Where spans go: the program's own tracer provider, or else an OTLP collector that nothing waits long for."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Sequence
from functools import cache

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from inherit_mas.core.errors import InputError
from inherit_mas.core.logs import log

QUEUE = 2**16
"""Spans. The usual 2,048 would overflow in a run that inherits everything."""
PATIENCE = 1.0
PATIENCE_ONCE_REACHED = 5.0
"""Seconds that the end of a run waits for one batch."""


class _Watched(SpanExporter):
    """Passes spans on, and knows whether it is worth waiting for them."""

    def __init__(self) -> None:
        self._exporter = OTLPSpanExporter()
        self._since: float | None = None
        self._reached: bool | None = None

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self._since, result = time.monotonic(), SpanExportResult.FAILURE
        try:
            result = self._exporter.export(spans)
        finally:
            self._since, self._reached = None, result is SpanExportResult.SUCCESS
        return result

    @property
    def is_down(self) -> bool:
        if (since := self._since) is None or self._reached is False:
            return self._reached is False
        return time.monotonic() - since > (PATIENCE_ONCE_REACHED if self._reached else PATIENCE)


class Destination:
    """The process's tracer, and the sending of its last spans."""

    def __init__(self) -> None:
        provider, self._exporter = trace.get_tracer_provider(), None
        if isinstance(provider, trace.ProxyTracerProvider):  # the program has set none
            _require_http()
            # It would print each retry. A handler of the program's own still gets them.
            logging.getLogger("opentelemetry").addHandler(logging.NullHandler())
            named = Resource({"service.name": "inherit-mas"}).merge(OTELResourceDetector().detect())
            provider = self._own = TracerProvider(resource=Resource.create(named.attributes), shutdown_on_exit=False)
            self._exporter, size = _Watched(), None if "OTEL_BSP_MAX_QUEUE_SIZE" in os.environ else QUEUE
            provider.add_span_processor(BatchSpanProcessor(self._exporter, max_queue_size=size))
            atexit.register(self.flush, quietly=True)
        self.tracer = provider.get_tracer("inherit_mas")

    def flush(self, *, quietly: bool = False) -> None:
        if not self._exporter:
            return
        sending = threading.Thread(target=self._own.force_flush, daemon=True)
        sending.start()
        while sending.is_alive() and not self._exporter.is_down:
            sending.join(0.02)
        if self._exporter.is_down and not quietly:
            log().warning("the trace collector did not take the spans: see OTEL_EXPORTER_OTLP_ENDPOINT")


@cache
def destination() -> Destination:
    try:
        return Destination()
    except ValueError as error:
        raise InputError(f"--trace: an OTEL_* variable cannot be read: {error}") from None


def _require_http() -> None:
    for name in ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"):
        if protocol := os.environ.get(name, "").strip().lower():
            if protocol != "http/protobuf":
                raise InputError(f"--trace sends http/protobuf, usually to port 4318, and {name} is {protocol}")
            return
