"""The viewer's HTML page. When served it asks for its data, and as a report it carries its data."""

import base64
import gzip
import hashlib
import html
from collections.abc import Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import orjson

from inherit_mas.report.viewer import compare, runs, search, tasks
from inherit_mas.report.viewer.scope import Scope
from inherit_store import Store

# Joined in this order. The scripts share one scope.
_STYLES = ["base", "views", "task"]
_SHARED = ["dom", "format", "parts", "table", "values", "tokens", "charts", "layout", "change", "graph", "node"]
_VIEWS = ["runs", "run", "judge", "search", "breakdown", "team", "task", "compare", "sql"]
_SCRIPTS = [*_SHARED, *_VIEWS, "source", "app"]


def served_page() -> str:
    return _page({}, may_ask="'self'")


def report(store: Store, run_ids: Sequence[str], store_flag: str = "") -> str:
    """The page with these runs in it. Only its index is unpacked when it opens, and each other part when needed."""
    scope = Scope(store, store_flag, run_ids)
    pages = [runs.run(scope, run_id) for run_id in run_ids]
    index = {"runs": runs.runs(scope), "run": pages, "compare": compare.comparisons(scope)}
    parts = {"index": _packed(index)}
    for run_id, page in zip(run_ids, pages, strict=True):
        parts[run_id] = _packed(list(tasks.task_pages(scope, run_id)))
        for team in page["search"]["teams"] if page["search"] else ():
            subject = (scope, run_id, team["team_id"])
            parts[f"team-{team['team_id']}"] = _packed(search.team(*subject))
            if team["download"]:
                parts[f"team-file-{team['team_id']}"] = _packed(search.team_file(*subject))
    return _page(parts | {"values": _packed(scope.values.texts())}, may_ask="'none'")


def _packed(data: Any) -> str:
    """Encode data as gzipped JSON in base64, so that no text in it can end its HTML element."""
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
