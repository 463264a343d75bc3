"""A customer's `TaskSpec`, which guards the agents' tool calls and records those that they really made."""

from collections.abc import Sequence

from pydantic import BaseModel

from inherit_mas.benchmarks.warpp.tools import SEND, TRIES, VERIFY, authenticated, tries
from inherit_mas.benchmarks.warpp.trajectory import Arm, Trajectory, call_line
from inherit_mas.core.environment import Environment
from inherit_mas.core.task import Task
from inherit_mas.core.tool import Observation, Tool
from inherit_mas.runtime.spec import TaskSpec

_NOT_YET = "the customer is not authenticated, so this was not run"
_LOCKED = f"{TRIES} codes were wrong, so nothing more can be done for this customer"


# What the last agent writes. A docstring would be sent with its schema, and change the request's key.
class Reply(BaseModel):
    reply: str


class Handled(Trajectory):
    """The output for one customer: the trajectory and the reply. Only `reply` is the model's word."""

    reply: str | None = None
    authenticated: bool = False


class CaseSpec(TaskSpec):
    """A customer's `TaskSpec`, which refuses calls until the customer is authenticated and records those made."""

    def __init__(
        self, environment: Environment, task: Task, tools: Sequence[Tool], arm: Arm, so_far: Sequence[str]
    ) -> None:
        """Start after the lines `so_far`. If `tools` lack the code check, the customer has already passed it."""
        super().__init__(environment, task, tools)
        self._arm, self._so_far = arm, so_far
        self._guarded = VERIFY in self.readers

    def refusal(self, tool: str, calls: Sequence[Observation]) -> str | None:
        if not self._guarded or authenticated(calls):
            return None
        if len(tries(calls)) >= TRIES:
            return _LOCKED
        return None if tool in (SEND, VERIFY) else _NOT_YET

    def outcome(self, output: BaseModel | None, calls: Sequence[Observation]) -> Handled:
        return Handled(
            arm=self._arm,
            trajectory=[*self._so_far, *(self._line(call) for call in calls if not was_refused(call))],
            reply=output.reply if isinstance(output, Reply) else None,
            authenticated=not self._guarded or authenticated(calls),
        )

    def _line(self, call: Observation) -> str:
        """Write a call as a trajectory line. Arguments take the tool's order, since a JSON object's means nothing."""
        return call_line(call.tool, dict.fromkeys(self.readers[call.tool].parameters["properties"]) | call.arguments)


def was_refused(call: Observation) -> bool:
    return call.failed and call.result.endswith((_NOT_YET, _LOCKED))
