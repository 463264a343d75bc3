"""The one page. Served, it asks for its data; as a report, it carries its data."""

import base64
import gzip
import hashlib
import html
from collections.abc import Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import orjson

from inherit_mas.report.viewer import views
from inherit_mas.report.viewer.tasks import Values, task_pages
from inherit_store import Store

# Joined in this order. The scripts share one scope.
_STYLES = ["base", "views", "task"]
_SCRIPTS = ["dom", "parts", "layout", "change", "graph", "charts", "run", "task", "node", "compare", "sql", "app"]


def served_page() -> str:
    return _page({}, may_ask="'self'")


def report(store: Store, run_ids: Sequence[str]) -> str:
    """Tasks and values are parts of their own, so that the page opens before they are unpacked."""
    values = Values()
    index = {
        "runs": views.runs(store, run_ids),
        "run": [views.run(store, run_id) for run_id in run_ids],
        "compare": views.compare(store, run_ids),
    }
    parts = {run_id: _packed(list(task_pages(store, run_id, values))) for run_id in run_ids}
    return _page(parts | {"index": _packed(index), "values": _packed(values.texts())}, may_ask="'none'")


def _packed(data: Any) -> str:
    """As base64, no text in it can end its element."""
    return base64.b64encode(gzip.compress(orjson.dumps(data), 6, mtime=0)).decode()


def _page(parts: Mapping[str, str], *, may_ask: str) -> str:
    style = "\n".join(_static(f"{name}.css") for name in _STYLES)
    script = "\n".join(_static(f"{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; img-src data:; "
        f"connect-src {may_ask}; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    blocks = "\n".join(
        f'<script type="text/plain" data-part="{html.escape(name)}">{packed}</script>' for name, packed in parts.items()
    )
    return Template(_static("page.html")).substitute(policy=policy, style=style, script=script, parts=blocks)


def _static(name: str) -> str:
    return files("inherit_mas.report.viewer").joinpath("static", name).read_text("utf-8")


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
