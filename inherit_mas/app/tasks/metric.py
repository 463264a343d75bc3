"""The user's own metric: a function of an output and its row."""

from collections.abc import Awaitable, Callable, Mapping
from statistics import fmean
from typing import Any

from inherit_mas.core.errors import Misuse, explain
from inherit_mas.core.grades import Rating, read_rating, require_callable
from inherit_mas.core.metrics import Grade
from inherit_mas.core.text import cut
from inherit_mas.core.tool import call
from inherit_mas.data.columns import listed

MetricFunction = Callable[[Any, dict[str, Any]], Rating | Mapping[str, Any] | Awaitable[Rating | Mapping[str, Any]]]


class Metric:
    """Scores outputs with the user's function. The metric is named after that function.

    The function may return a dict with a score for each field. The row then scores their mean, unless the dict has a
    `score`.
    """

    def __init__(self, function: MetricFunction) -> None:
        why = "the metric must be a function of an output and its row, as in def right(output, row): return 1.0"
        require_callable(function, why, "output", "row")
        name = str(getattr(function, "__name__", ""))
        self._function, self.name = function, name if name.isidentifier() else "metric"

    async def grade(self, output: Any, row: Mapping[str, Any], row_id: str) -> Grade:
        """Score one output. If the function fails, raise `Misuse`, since a zero would look like a wrong answer."""
        giver = f"on the row with the id {row_id!r}, the metric"
        try:
            rating = await call(self._function, output, dict(row))
        except Exception as error:
            why = cut(" ".join(explain(error).split()), 300)
            columns = f". The row's columns are {listed(row)}" if isinstance(error, KeyError) else ""
            raise Misuse(f"{giver} raised {type(error).__name__}: {why}{columns}") from error
        fields = None
        if isinstance(rating, Mapping) and rating.keys() - {"feedback"}:
            own = ((str(name), value) for name, value in rating.items() if name not in ("score", "feedback"))
            fields = {name: read_rating(value, f"{giver}, for {name!r},")[0] for name, value in own} or None
            rating = rating["score"] if "score" in rating else fmean((fields or {}).values()), rating.get("feedback")
        number, feedback = read_rating(rating, giver)
        return Grade({self.name: number} | (fields or {}) | {self.name: number}, feedback, fields)
