"""Why a run did not complete, and how to go on with it."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from inherit_mas.report.viewer.scope import Row, Scope

_CAUSES_SHOWN = 3
_SHORTFALL = re.compile(r"could take \$?([\d,.]+) .*raise --budget-(tokens|usd)")
_KILLED = "Its process ended without closing it, as in a crash or a kill. Every reply that had come is saved."
_AFTER_A_FAILURE = "If the cure is another setting, start a new run: it inherits all that still applies. If not, go on:"


def ending(scope: Scope, run: Row, settings: Row, tasks: Sequence[Row]) -> Row | None:
    """`what` happened, the commonest `causes` of failed tasks, `advice`, and the `command` if there is one."""
    if run["status"] not in ("stopped", "killed", "failed"):
        return None
    message = run["message"] or "no reason was recorded"
    what = f"The run was killed. {_KILLED}" if run["status"] == "killed" else f"The run {run['status']}: {message}"
    causes = Counter(task["error"] for task in tasks if task["error"]).most_common(_CAUSES_SHOWN)
    found = {"what": what.removesuffix(".") + ".", "causes": causes, "command": None}
    if run["method"] == "review":
        return found | {"advice": "To go on, give the same review command again. It inherits what was paid for."}
    if not settings.get("origin"):
        return found | {"advice": "It began in Python. To go on, call it again: it inherits what was paid for."}
    budget = _larger_budget(message, settings)
    advice = _AFTER_A_FAILURE if run["status"] == "failed" else f"To go on{' with a larger budget' * bool(budget)}:"
    return found | {"advice": advice, "command": scope.command("resume", run["run_id"], *budget)}


def _larger_budget(message: str, settings: Row) -> list[str]:
    """Without this flag, a run that its budget stopped would stop again at once."""
    if not (found := _SHORTFALL.search(message)):
        return []
    next_call, unit = float(found[1].replace(",", "")), found[2]
    larger = 2 * (settings[f"budget_{unit}"] + next_call)
    return [f"--budget-{unit}", f"{larger:.0f}" if unit == "tokens" else f"{math.ceil(larger * 100) / 100:.2f}"]
