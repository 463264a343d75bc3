"""Why a run did not complete, and what will help. The commands and the viewer both say it in these words."""

import math
import re
import shlex
from typing import Any

from inherit_mas.report.optimization import BUDGET_REACHED, METHOD
from inherit_store import Store

_SHORTFALL = re.compile(r"could take \$?([\d,.]+) .*raise --budget-(tokens|usd)")
_KILLED = "Its process ended without closing it, as in a crash or a kill. Every reply that had come is saved."
_ANEW = "start a new run, which inherits all that still applies."
_SPARE = 1.25

_CAUSES = """
SELECT error, count(*) AS count FROM results WHERE run_id = ? AND error IS NOT NULL
GROUP BY error ORDER BY count DESC, error LIMIT 3
"""
# `resume` replays each reply and sends each failed call as it was, so it cures only what may pass by itself.
_TASKS = """
WITH failures AS (
    SELECT task_id, bool_or(contains(error, 'truncated')) AS cut_off,
           bool_or(NOT regexp_matches(error, 'truncated|rejected the request|context overflow')) AS passing
    FROM calls WHERE run_id = $1 AND error IS NOT NULL GROUP BY ALL
)
SELECT count(*) AS total, count(*) FILTER (status <> 'pending') AS done,
       bool_or(status = 'pending' OR status = 'failed' AND (candidate_id IS NULL OR passing)) AS can_go_on,
       bool_or(status = 'failed' AND cut_off) AS cut_off
FROM results LEFT JOIN failures USING (task_id) WHERE run_id = $1
"""


def ending(store: Store, run_id: str, store_flag: str = "") -> dict[str, Any] | None:
    """Explain how a run ended: `what` happened, failed tasks' commonest `causes`, `advice`, and a `command` if any.

    It is None for a run that has completed, unless as one shard, or is still going.
    """
    run = next(iter(store.sql("SELECT method, status, message, settings FROM runs WHERE run_id = ?", [run_id])), None)
    if run and run["status"] == "completed" and run["settings"].get("shard"):
        advice = "Run the other shards, and join their stores with `inherit-mas merge`."
        return {"what": f"This is a part: {run['message']}.", "causes": [], "advice": advice, "command": None}
    if not run or run["status"] not in ("stopped", "killed", "failed"):
        return None
    message = run["message"] or "no reason was recorded"
    what = f"The run was killed. {_KILLED}" if run["status"] == "killed" else f"The run {run['status']}: {message}"
    advice, flags = _advice(store, run_id, run, message)
    return {
        "what": what.removesuffix(".") + ".",
        "causes": store.sql(_CAUSES, [run_id]).rows,
        "advice": advice,
        "command": None if flags is None else shlex.join(["inherit-mas", "resume", run_id, *flags]) + store_flag,
    }


def _advice(store: Store, run_id: str, run: dict[str, Any], message: str) -> tuple[str, list[str] | None]:
    """Return advice on how to go on, and the flags for `resume`, which are None if resuming would not help."""
    settings, [tasks] = run["settings"], store.sql(_TASKS, [run_id])
    if run["method"] == "serve":
        return "It holds the requests that a team served, so there is nothing to go on with.", None
    if run["method"] == "review":
        return "To go on, give the same review command again. It inherits what was paid for.", None
    if settings.get("offline") and run["status"] != "killed":
        return f"To pay for what is missing, leave out --offline and {_ANEW}", None
    if run["method"] == METHOD:
        if message.startswith("no reply was usable"):
            return f"Resuming would get the same replies. Change the model or its options, and {_ANEW}", None
        [(done,)] = store.sql("SELECT count(*) FROM evaluations WHERE run_id = ?", [run_id]).rows
        tasks = {"total": settings["rows"]["val"] + settings["rows"]["test"], "done": done}
    elif run["status"] == "failed" and not tasks["can_go_on"]:
        cure = "Raise max_tokens with --option" if tasks["cut_off"] else "Change the model, its options or the tasks"
        return f"Resuming would fail in the same way. {cure}, and {_ANEW}", None
    if not settings.get("origin"):
        return "It began in Python. To go on, call it again: it inherits what was paid for.", None
    if run["status"] == "failed":
        return "Once the cause has passed or been put right, go on with:", []
    budget = _larger_budget(message, settings, max(2, _SPARE * tasks["total"] / tasks["done"]) if tasks["done"] else 2)
    return f"To go on{' with a larger budget' * bool(budget)}:", budget


def _larger_budget(message: str, settings: dict[str, Any], times: float) -> list[str]:
    """Return flags that raise the budget that stopped a run. Without them it would stop again at once."""
    if found := _SHORTFALL.search(message):
        short = {found[2]: float(found[1].replace(",", ""))}
    else:
        short = dict.fromkeys(["tokens", "usd"], 0) if message.startswith(BUDGET_REACHED) else {}
    flags = []
    for unit, next_call in short.items():
        if (budget := settings.get(f"budget_{unit}")) is not None:
            larger = times * budget + 2 * next_call
            flags += [
                f"--budget-{unit}",
                f"{larger:.0f}" if unit == "tokens" else f"{math.ceil(larger * 100) / 100:.2f}",
            ]
    return flags
