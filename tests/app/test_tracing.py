import gzip
import socket
import sys
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from inherit_mas import optimize
from tests.scripted import MODEL

pytest.importorskip("opentelemetry.exporter.otlp.proto.http")

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from inherit_mas.app.tracing import export
from inherit_mas.app.tracing.spans import CAPTURE, _usage
from inherit_mas.core.events import CallEvent


@pytest.fixture(autouse=True)
def new_destination(monkeypatch):
    monkeypatch.setattr(export.atexit, "register", lambda *_, **__: None)
    export.destination.cache_clear()
    yield
    export.destination.cache_clear()


@pytest.fixture
def spans(monkeypatch):
    """What an OTLP receiver on loopback has been sent."""
    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                for span in (span for scope in resource.scope_spans for span in scope.spans):
                    facts = {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}
                    received.append(SimpleNamespace(raw=span, name=span.name.split()[0], facts=facts))
            self.send_response(200 if self.path == "/v1/traces" else 404)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{receiver.server_port}")
        yield received
        receiver.shutdown()


def tokens(spans):
    return sum(span.facts.get(f"gen_ai.usage.{side}_tokens", 0) for span in spans for side in ("input", "output"))


@pytest.mark.long
def test_each_task_is_one_tree_whose_tokens_are_the_ledgers(cli, server, spans):
    run = cli.run("--limit", 2, "--candidates", 3, "--trace")
    traces, by_id = defaultdict(list), {span.raw.span_id: span for span in spans}
    for span in spans:
        traces[span.raw.trace_id].append(span)
    roots = {span.raw.trace_id: span for span in spans if not span.raw.parent_span_id}
    assert sorted(root.name for root in roots.values()) == ["run", "task", "task"] and len(traces) == 3
    assert {(by_id[s.raw.parent_span_id].name, s.name) for s in spans if s.raw.parent_span_id} == {
        ("task", "invoke_workflow"),
        ("invoke_workflow", "chat"),
        ("invoke_workflow", "invoke_agent"),
        ("invoke_agent", "chat"),
        ("invoke_agent", "execute_tool"),
    }
    paid = "SELECT task_id, sum(prompt_tokens + completion_tokens) AS n FROM calls WHERE NOT inherited GROUP BY ALL"
    traced = {r.facts["inherit_mas.task_id"]: tokens(traces[key]) for key, r in roots.items() if r.name == "task"}
    assert traced == {row["task_id"]: row["n"] for row in cli.sql(paid)}
    assert tokens(spans) == run["tokens"]["spent"] == server.tokens
    assert server.requests[0].task[:30].encode() not in b"".join(span.raw.SerializeToString() for span in spans)


def test_an_inherited_call_is_marked_and_free_and_text_is_sent_when_asked_for(cli, server, spans, monkeypatch):
    cli.run()
    assert not spans
    monkeypatch.setenv(CAPTURE, "true")
    rerun, calls = cli.run("--trace"), [span for span in spans if span.name == "chat"]
    assert tokens(spans) == 0 and all(call.facts["inherit_mas.inherited"] for call in calls)
    assert sum(call.facts["inherit_mas.inherited_tokens"] for call in calls) == rerun["tokens"]["inherited"] > 0
    assert server.requests[0].task[:30] in calls[0].facts["gen_ai.input.messages"]
    assert "Combine the facts" in calls[0].facts["gen_ai.output.messages"]


@pytest.mark.long
def test_a_search_and_its_served_team_are_traced(server, spans):
    rows = [{"task": f"Row {number}", "answer": "ab"[number % 2]} for number in range(20)]
    found = optimize(rows, rounds=3, store=":memory:", trace=True, model=MODEL, api_base=server.url)
    assert tokens(spans) == found.ledger["spent_tokens"] > 0
    assert {span.raw.parent_span_id for span in spans} <= {b"", *(span.raw.span_id for span in spans)}


@pytest.mark.long
@pytest.mark.parametrize("listens", [False, True], ids=["refuses", "never answers"])
def test_a_collector_that_is_down_costs_a_run_only_its_patience(cli, monkeypatch, listens):
    monkeypatch.setattr(export, "PATIENCE", 0.1)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "4")
    with socket.socket() as collector:
        collector.bind(("127.0.0.1", 0))
        if listens:
            collector.listen()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{collector.getsockname()[1]}")
        assert "did not take the spans" in cli.run("--trace", "--candidates", 1)["stderr"]
        started = time.monotonic()
        export.destination().flush()
        assert time.monotonic() - started < 1


def test_a_missing_extra_or_another_protocol_is_named_before_any_call(cli, server, spans, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
    assert "http/protobuf" in cli.run("--trace", status=2)["stderr"]
    monkeypatch.delitem(sys.modules, export.__name__)
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    assert "`trace` extra" in cli.run("--trace", status=2)["stderr"]
    assert server.served == 0


@pytest.mark.parametrize(
    ("model", "provider"),
    [
        ("gpt-4o-mini", "openai"),
        ("anthropic/claude-haiku-4-5", "anthropic"),
        ("bedrock/converse/amazon.nova-lite-v1:0", "aws.bedrock"),
        ("gemini/gemini-2.5-flash", "gcp.gemini"),
        ("azure/mine", "azure.ai.openai"),
    ],
)
def test_a_provider_has_its_conventional_name(model, provider):
    call = CallEvent("task", "candidate", None, "meta", model, tokens=1, inherited=False)
    assert _usage(call)["gen_ai.provider.name"] == provider
