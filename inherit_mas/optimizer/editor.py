"""What the meta-model is asked about a data set. It is shown training rows alone."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import regex

from inherit_mas.core.prompts import Prompt
from inherit_mas.core.schemas import sketch, some_of, strict, string
from inherit_mas.core.text import cut, same_input, sections
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.core.workflow.menu import Menu
from inherit_mas.evolution import describe, refine
from inherit_mas.evolution import synthesize as synthesis
from inherit_mas.evolution.candidate import Proposal
from inherit_mas.models.types import ModelFailure
from inherit_mas.optimizer.evaluate import MAX_PART_CHARS
from inherit_mas.optimizer.failures import commonest_failures
from inherit_mas.optimizer.search import Search
from inherit_mas.optimizer.split import Row, by_input
from inherit_mas.optimizer.trial import Trial

GENERAL = Prompt(
    "optimize_general",
    "Closes each request to the meta-model in `optimize`. Said earlier, it is lost on a small model.",
    "The team will get new tasks of this kind, not the ones above. So an instruction must suit every such task: it "
    "gives general rules for reaching the right result, and quotes no task.",
)
SMALL = Prompt(
    "optimize_small",
    "Follows `optimize_general` in a synthesis.",
    'It gets one task at a time, and each agent is paid for on each. So reply with {"team": {"single": agent}}, '
    "unless one task is too much for one agent.",
)
PROMPT = Prompt(
    "optimize_edit",
    "Asks for one edit of a team in `optimize`.",
    f"""\
Improve a team of agents with the one edit most likely to fix its failures. {refine.EDITS}
nearest A, fixed A: show A solved tasks, those most like its own or a fixed few. move A M: run A on the model M.
remove A. direct: the last agent answers without reasoning first.
With any edit, `instruction` becomes that of the agent it changes; leave it empty to keep the old one. `useless` \
lists agents without whom the outputs would be the same.
{{setting}}""",
)
DIAGNOSE = Prompt(
    "optimize_diagnose",
    "Comes before `optimize_general` in a request for an edit.",
    "In `reason`, say what the team mistook or overlooked where its output was wrong. Usually the cure is to `rewrite` "
    "an instruction: keep what works, and add the rules that would have given the right outputs. Add an agent only "
    "for work that nobody does, since each is paid for on every task.",
)

ROWS_FOR_SYNTHESIS = 4
ROUNDS_TOLD = 8
MIN_QUOTED_CHARS = 25
_SYLLABLE, _SYLLABLE_CHARS = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]"), 5
"""A character of these scripts says about as much as several letters."""
_CLOSING_MARKS = regex.compile(r"(?r)[\p{Sentence_Terminal} ]+$")
_OUTCOMES = {"rejected": "worse", "raced_out": "no better", "failed": "it was not valid"}


async def synthesize(search: Search, leader: Trial) -> Proposal[Trial]:
    """A team written from nothing. Its last node takes over the leader's examples and its choice to reason or not."""
    grammar, last = search.spec.grammar, leader.workflow.output
    rows = search.split.train[:ROWS_FOR_SYNTHESIS]
    case = sections(some_tasks="\n\n".join(map(_solved, rows)), result=_result(search), note=f"{GENERAL()} {SMALL()}")

    def read(reply: dict[str, Any]) -> Workflow:
        workflow = _general(synthesis.read_team(grammar, reply), search)
        output = workflow.output.but(examples=last.examples, reasoning=last.reasoning, threshold=last.threshold)
        return workflow.replacing(output.id, output)

    try:
        brief = synthesis.brief_for(search.spec)
        return Proposal("synthesis", await search.ask_meta(brief, case, synthesis.single_or_team(grammar), read))
    except ModelFailure as failure:
        return Proposal("synthesis", None, error=str(failure))


async def edit(search: Search, parent: Trial, menu: Menu, rows: Sequence[Row]) -> Proposal[Trial]:
    """The parent with one edit, and without the nodes that the editor found useless."""
    spec, helpers = search.spec, [node.id for node in parent.workflow.helpers]
    case = sections(
        result=_result(search),
        team=describe.team(parent.workflow, spec),
        tools="\n".join(f"{tool.name} {sketch(strict(tool.parameters))}" for tool in spec.readers.values()),
        models=_prices(search, menu.models),
        commonest_failures=commonest_failures(search, parent),
        tried_on_this_team=_history(search, parent),
        cases="\n\n".join(parent.evaluations[row].diagnosis for row in rows),
        note=f"{DIAGNOSE()} {GENERAL()}",
    )
    fields = {"reason": string(120), "instruction": string(300)}
    fields |= {"useless": some_of(helpers)} if helpers and search.settings.drop else {}
    brief, vet = PROMPT(setting=describe.setting(spec)), partial(_general, search=search, parent=parent)
    return await refine.ask_editor(search.ask_meta, brief, case, menu, parent, fields=fields, vet=vet)


def _general(workflow: Workflow, search: Search, parent: Trial | None = None) -> Workflow:
    """Refuse a new instruction that quotes a training row, since it could tell a worker that row's answer."""
    old = {node.instruction for node in parent.workflow.nodes} if parent else set()
    written = same_input(" ".join(node.instruction for node in workflow.nodes if node.instruction not in old))
    inputs = [{row.task.text, *dict(row.columns).values()} for row, *_ in by_input(search.split.train)]
    # A value that many rows share, such as a standing question, tells nothing of any one of them.
    texts = [text for text, rows in Counter(chain(*inputs)).items() if rows <= max(2, len(inputs) / 10)]
    if any(_is_quoted(text, written) for text in texts):
        raise ValueError("an instruction quotes a task; give a general rule in its place")
    return workflow


def _is_quoted(text: str, written: str) -> bool:
    text = _CLOSING_MARKS.sub("", same_input(text))
    return text in written and len(_SYLLABLE.sub(" " * _SYLLABLE_CHARS, text)) >= MIN_QUOTED_CHARS


def _solved(row: Row) -> str:
    answer = f"\nRight answer: {cut(row.answer, MAX_PART_CHARS)}" if row.answer else ""
    return f"Task: {row.excerpt}{answer}"


def _result(search: Search) -> str:
    schema = search.spec.schemas.output_schema
    own = {name: field for name, field in schema.get("properties", {}).items() if name != "actions"}
    return sketch({"properties": own}) if own else ""


def _prices(search: Search, models: Sequence[str]) -> str:
    """List the models' prices as multiples of the cheapest, which a model reads more surely than dollars."""
    rates = {name: search.ranking.rate(name) for name in models}
    lowest = min(filter(None, rates.values()), default=0)

    def price(rate: float | None) -> str:
        return "price unknown" if rate is None else f"costs {rate / lowest:.2g} times the cheapest" if rate else "free"

    return "\n".join(f"{name}: {price(rate)}" for name, rate in rates.items()) if lowest else ""


def _history(search: Search, parent: Trial) -> str:
    """List the edits tried on this team and how each went. It gives no scores, since validation rows only rank."""

    def line(child: Trial) -> str:
        val = search.split.val
        outcome = _OUTCOMES.get(child.status) or ("better" if child.metric(val) > parent.metric(val) else "no better")
        why = child.proposal.rationale
        return f"{child.change}{f' ({cut(why, 150)})' if why else ''}: {outcome}"

    return "\n".join([line(trial) for trial in search.trials if trial.proposal.parent is parent][-ROUNDS_TOLD:])
