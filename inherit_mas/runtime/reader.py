"""Reads that cost no model call: an environment's first reads, and the read node, which follows them up."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from inherit_mas.core.logs import log
from inherit_mas.core.tool import Observation, Tool
from inherit_mas.runtime.gateway import Gateway
from inherit_mas.runtime.ledger import CallSite
from inherit_mas.runtime.node import NodeRun, Step
from inherit_mas.runtime.spec import TaskSpec

MAX_FURTHER_READS = 8


class Reader:
    """A node that makes the reads that the environment derives from the evidence so far.

    It is skipped if they bring nothing new. Passages that it finds take the place of those of the first reads,
    but for the sources that an earlier answer cited.
    """

    def __init__(self, step: Step) -> None:
        self._step = step

    async def run(self, ancestors: Sequence[NodeRun]) -> NodeRun:
        step, passages = self._step, self._step.spec.environment.passages
        first = await first_reads(step.spec, step.gateway, step.site)
        known = [*first, *(seen for run in ancestors for seen in run.observations)]
        found, new = await further_reads(step.spec, step.gateway, step.site, known)
        if not new:
            return NodeRun(step.node, skipped=True)
        brought = {passage for seen in found for passage in passages(seen)}
        cited = {passage.source for run in ancestors for passage in run.cited}
        old = (passage for seen in first for passage in passages(seen)) if brought else ()
        replaced = {passage for passage in old if passage not in brought and passage.source not in cited}
        text = "\n".join(["New evidence:", *new])
        return NodeRun(
            step.node, text, observations=[*found, *first] if brought else [*first, *found], replaced=replaced
        )


async def first_reads(spec: TaskSpec, gateway: Gateway, site: CallSite) -> list[Observation]:
    return await _made(spec, gateway, site, spec.environment.first_reads(spec.task))


async def further_reads(
    spec: TaskSpec, gateway: Gateway, site: CallSite, known: Sequence[Observation]
) -> tuple[list[Observation], list[str]]:
    """Make the reads that follow from the `known` results.

    Returns their results, and what is new in them: the titles of passages, or else the calls.
    """
    environment = spec.environment
    calls = environment.further_reads(spec.task, [seen for seen in known if not seen.failed])
    found = await _made(spec, gateway, site, islice(calls, MAX_FURTHER_READS))
    old_passages = {passage for seen in known for passage in environment.passages(seen)}
    old_results = {seen.result for seen in known}
    new: list[str] = []
    for seen in found:
        if passages := environment.passages(seen):
            new += (passage.source for passage in passages if passage not in old_passages)
        elif seen.result.strip() and seen.result not in old_results:
            new.append(seen.call)
    return found, list(dict.fromkeys(new))


async def _made(
    spec: TaskSpec, gateway: Gateway, site: CallSite, calls: Iterable[tuple[str | Tool, dict[str, Any]]]
) -> list[Observation]:
    """Make the calls, and return the results of those that succeed. A tool that this task lacks is passed over."""
    results = []
    for named, arguments in calls:
        tool = spec.readers.get(named) if isinstance(named, str) else named
        if tool is None and all(known.name != named for known in spec.environment.tools(spec.given)):
            log().warning("the environment asks for a read with a tool that it does not have", tool=named)
        elif tool and (problem := tool.misuse(arguments)):
            log().warning("the environment asks for a read that its tool refuses", tool=tool.name, why=problem)
        elif tool:
            results.append(await gateway.tool(site, site.next_step(), tool, arguments))
    return [seen for seen in results if not seen.failed]
