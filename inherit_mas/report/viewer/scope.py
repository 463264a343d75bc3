"""The open store that every view is made from, with the look-ups that the views share."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from inherit_mas.core.errors import InputError
from inherit_mas.core.team import TeamSpec
from inherit_mas.report.optimization import METHOD, teams_of
from inherit_store import Store
from inherit_store.records import Records
from inherit_store.store import EVERY_ROW

Row = dict[str, Any]


class Values:
    """Numbers the messages, replies and tool schemas of calls. They repeat, and so each is sent only once."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def number(self, value: Any) -> int:
        return self._numbers.setdefault(json.dumps(value, separators=(",", ":")), len(self._numbers))

    def texts(self) -> list[str]:
        return list(self._numbers)


@dataclass
class Scope:
    """An open store, or those of its runs that go into a report."""

    store: Store
    store_flag: str = ""
    """What a suggested command needs in order to find the store."""
    only: Sequence[str] | None = None
    values: Values = field(default_factory=Values)
    _settings: dict[str, Row] = field(default_factory=dict, init=False)
    _teams: dict[str, dict[str, Row]] = field(default_factory=dict, init=False)
    _files: dict[str, TeamSpec | None] = field(default_factory=dict, init=False)

    def rows(self, query: str, *parameters: Any) -> list[Row]:
        return list(self.store.sql(query, parameters, max_rows=EVERY_ROW))

    def command(self, *words: str) -> str:
        """A command on this store, ready to paste into a shell."""
        return shlex.join(["inherit-mas", *words]) + self.store_flag

    def run(self, run_id: str) -> Row:
        """The run's `method` and `status`. Raises InputError if it has no pages."""
        if absence := self.absence(run_id):
            removed = f"Run {run_id} was removed by `gc`, which kept only the calls that other runs inherited."
            raise InputError(removed if absence == "removed" else f"The store has no run {run_id}.")
        return self._runs[run_id]

    def absence(self, run_id: str) -> str | None:
        """Why a run has no pages: it is `unknown`, `removed` or `left_out` of the report. None if it has them."""
        if run_id not in self._runs:
            return "unknown"
        if self._runs[run_id]["status"] == "removed":
            return "removed"
        return None if self.only is None or run_id in self.only else "left_out"

    def settings(self, run_id: str) -> Row:
        if run_id not in self._settings:
            self._settings[run_id] = self.rows("SELECT settings FROM runs WHERE run_id = ?", run_id)[0]["settings"]
        return self._settings[run_id]

    def teams(self, run_id: str) -> dict[str, Row]:
        """A search's teams by id, read once for all the pages of a report. Any other run has none."""
        if run_id not in self._teams:
            found = teams_of(self.store, run_id) if self.is_search(run_id) else []
            self._teams[run_id] = {team["team_id"]: team for team in found}
        return self._teams[run_id]

    def team_file(self, run_id: str) -> TeamSpec | None:
        """The team that a search kept when it ended."""
        if run_id not in self._files:
            text = Records(self.store).team_file(run_id)
            self._files[run_id] = TeamSpec.model_validate_json(text) if text else None
        return self._files[run_id]

    def is_search(self, run_id: str) -> bool:
        return bool(self.run(run_id)["method"] == METHOD)

    @cached_property
    def _runs(self) -> dict[str, Row]:
        return {run["run_id"]: run for run in self.rows("SELECT run_id, method, status FROM runs")}


def only(row: Row, *names: str) -> Row:
    return {name: row[name] for name in names}
