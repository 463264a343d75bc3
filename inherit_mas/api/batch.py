"""What `evolve_many` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from pydantic_core import to_jsonable_python

from inherit_mas.api.result import Result
from inherit_mas.core.metrics import Metrics

T = TypeVar("T", covariant=True)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Batch(Sequence[Result[T]]):
    """A sequence with one `Result` for each row, in order. `evolve_many` and `Team.evaluate` return it.

    It holds no file open.
    """

    run_id: str
    metrics: Metrics
    """The mean of each metric over the rows that were scored. A row without an output counts as 0."""
    ledger: dict[str, Any]
    """What the run cost: `spent_tokens`, `inherited_tokens` and `spent_usd`, which is None if a price is unknown."""
    _results: Sequence[Result[T]]
    _rows: Sequence[Mapping[str, Any]]

    def rows(self) -> list[dict[str, Any]]:
        """Return the rows as dicts, with `task_id`, `output` (as JSON data), `valid` and each metric added.

        If one of your own columns has one of these names, it gets the prefix `given_`.

        Example:
            pandas.DataFrame(batch.rows()).to_csv("predictions.csv")
        """
        return [self._row(row, result) for row, result in zip(self._rows, self._results, strict=True)]

    def _row(self, given: Mapping[str, Any], result: Result[T]) -> dict[str, Any]:
        output = to_jsonable_python(result.output, fallback=str)
        added = {"task_id": result.task_id, "output": output, "valid": result.valid}
        scores = {name: (result.metrics or {}).get(name) for name in self.metrics}
        added |= {f"metric_{name}" if name in added else name: value for name, value in scores.items()}
        return {f"given_{name}" if name in added else name: value for name, value in given.items()} | added

    @overload
    def __getitem__(self, index: int) -> Result[T]: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Result[T]]: ...
    def __getitem__(self, index: int | slice) -> Result[T] | Sequence[Result[T]]:
        return self._results[index]

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        metrics = {name: round(value, 4) for name, value in self.metrics.items()}
        valid = sum(result.valid for result in self._results)
        return f"Batch(results={len(self)}, valid={valid}, metrics={metrics}, run_id={self.run_id!r})"
