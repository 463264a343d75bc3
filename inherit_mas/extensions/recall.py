"""Recall starts a task from the workflow that won on a similar task, without what was particular to that task."""

import math
import re
from collections.abc import Iterable
from difflib import SequenceMatcher

import regex

from inherit_mas.core.task import own_words
from inherit_mas.core.workflow.edits import drop
from inherit_mas.core.workflow.graph import Workflow
from inherit_mas.evolution import describe
from inherit_mas.evolution.candidate import Candidate, Proposal
from inherit_mas.extensions.winners import Winners, WinningLineage
from inherit_mas.retrieval.words import UNSPACED
from inherit_mas.runtime.spec import TaskSpec

ALIKE = 0.6
"""The likeness from which two tasks are of one kind, and differ only in their names, numbers and the like."""
RELATED = 0.2
"""From this one, a workflow is recalled if it is of one agent. That agent is then given every tool and write."""
MAX_WORDS = 400

_SPACED = rf"[\w--{UNSPACED}]+"
_WORD = regex.compile(rf"(?V1){UNSPACED}|{_SPACED}(?:[-.@:/']{_SPACED})*")
_SENTENCE = re.compile(r"(?<=[.!?])\s+|(?<=[。\n])")
_NAME = regex.compile(r"(?<=\w\W+)\b\p{Lu}\w*|\b\S*\d\S*|\S+@\S+")
"""A capital inside a sentence, a number or an address. The editor may have copied one from the old task's evidence."""


def recalled(winners: Winners, spec: TaskSpec) -> Proposal | None:
    """Propose the workflow that won on a similar task, adapted to this one. Return None if no task is close enough."""
    text = spec.given.text
    found = ((likeness(own_words(one[0]["task"]), text), one) for one in winners.like(spec, spec.given))
    for alike, lineage in sorted(found, key=lambda pair: -pair[0]):
        winner, workflow = lineage[-1], _method_of(lineage, spec)
        if alike >= (RELATED if len(workflow.agents) == 1 else ALIKE) and not _needs_its_team(workflow):
            why = f"It won on task {winner['task_id']} of run {winner['run_id']}, whose likeness is {alike:.2f}."
            parent = Candidate(winner["candidate_id"], 0, Proposal("", workflow))
            return Proposal("recall", _adapted(workflow, own_words(winner["task"]), spec, alike), parent, rationale=why)
    return None


def likeness(one: str, other: str) -> float:
    """Measure how alike two texts are, from 0 to 1, as the cosine of their sets of words."""
    ours, theirs = (_folded(_WORD.findall(text)) for text in (one, other))
    return len(ours & theirs) / math.sqrt(max(1, len(ours) * len(theirs)))


def _method_of(lineage: WinningLineage, spec: TaskSpec) -> Workflow:
    """The winner's workflow without its second opinion and its earlier answers, which served only that task."""
    row = next(row for row in reversed(lineage) if (row["edit"] or {}).get("op") != "second_opinion")
    workflow = Workflow(**row["workflow"])
    return drop(workflow, [node.id for node in workflow.nodes if node.answers], spec.grammar)[0]


def _needs_its_team(workflow: Workflow) -> bool:
    return workflow.is_fitted or any(node.examples or node.model for node in workflow.nodes)


def _adapted(workflow: Workflow, old: str, spec: TaskSpec, alike: float) -> Workflow:
    """The workflow with instructions that suit the new task, and with every tool if that may need others."""
    new, usual = spec.given.text, spec.grammar.minimal().output
    if new == old:
        return workflow
    ours, theirs = (_WORD.findall(text) for text in (new, old))
    swaps = _swaps(theirs[:MAX_WORDS], ours[:MAX_WORDS]) if alike >= ALIKE else {}
    allowed = _folded(ours) | _words_and_parts(describe.setting(spec))
    # A short word in lower case, such as "the", belongs to no task in particular.
    particular = _folded(word for word in theirs if len(word) > 3 or not (word.isascii() and word.islower())) - allowed
    differs = _folded(ours) ^ _folded(theirs)
    needs_other_tools = alike < ALIKE or differs & _words_and_parts(" ".join(tool.name for tool in spec.tools))

    def suits(sentence: str) -> bool:
        names = _folded(word for name in _NAME.findall(sentence) for word in _WORD.findall(name))
        return names <= allowed and particular.isdisjoint(_folded(_WORD.findall(sentence)))

    for node in workflow.agents:
        sentences = filter(suits, map(str.strip, _SENTENCE.split(_swapped(node.instruction, swaps))))
        instruction = " ".join(sentences).strip() or usual.instruction
        tools = usual.tools if needs_other_tools and node.tools else node.tools
        workflow = workflow.replacing(node.id, node.but(instruction=instruction, tools=tools))
    return Workflow(nodes=workflow.nodes) if needs_other_tools else workflow


def _swapped(text: str, swaps: dict[str, str]) -> str:
    spans = "|".join(map(re.escape, sorted(swaps, key=len, reverse=True)))
    return re.sub(rf"(?i)(?<!\w)(?:{spans})(?!\w)", lambda found: swaps.get(found[0].lower(), found[0]), text)


def _words_and_parts(text: str) -> set[str]:
    """The text's folded words, where a name such as `calendar.delete_event` counts as its three words."""
    return _folded(_WORD.findall(re.sub("[_.]", " ", text)))


def _swaps(old: list[str], new: list[str]) -> dict[str, str]:
    """Map each run of words in the old task to the words that replace it in the new one."""
    changes = SequenceMatcher(None, [w.lower() for w in old], [w.lower() for w in new], autojunk=False).get_opcodes()
    return {" ".join(old[a:b]).lower(): " ".join(new[c:d]) for kind, a, b, c, d in changes if kind == "replace"}


def _folded(words: Iterable[str]) -> set[str]:
    """The set of the words, without letter case and without the endings of a plural or a possessive."""
    return {word.casefold().removesuffix("'s").removesuffix("s") for word in words}
