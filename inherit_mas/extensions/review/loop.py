"""The review: an evaluator tags one step at a time, and an optimizer repairs each that is not fine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, field_validator

from inherit_mas.core.errors import prefixed
from inherit_mas.core.prompts import Prompt
from inherit_mas.core.schemas import Schema, choice, record, string
from inherit_mas.core.text import cut, sections
from inherit_mas.evolution.context import TaskContext
from inherit_mas.models.types import ModelFailure

P = TypeVar("P")

MAX_PASSES = 4
MAX_RESCANS = 2
"""Further looks at one position in a pass, each after a repair that changed the plan's length."""
MAX_FEEDBACK_CHARS = 600

FINE = "fine"
TAGS = {
    "wrong prompt": "it is unclear, or does not fit the results it depends on",
    "too complex": "it holds several requests that should be steps of their own",
    "wrong tool": "its tool cannot do what it asks",
    "repeated detail": "it restates what a step it depends on has already settled",
    "needs several tools": "one tool cannot cover it, and another should be asked too",
    FINE: "none of these; choose it unless a change would clearly help",
}

EVALUATOR = Prompt(
    "review_step",
    "Asks the judge about one step of a plan.",
    "Review one step of a plan. You see the steps it depends on, but not the plan's goal, so do not guess at "
    "that. Give `feedback` in one or two sentences, then the `tag` that fits best:\n"
    + "".join(f"{tag}: {meaning}.\n" for tag, meaning in TAGS.items())
    + "{setting}",
)
OPTIMIZER = Prompt(
    "review_repair",
    "Asks for one step of a plan to be repaired.",
    """\
Repair one step of a plan, as the feedback on it asks, and send back the whole plan. You may reword the step, \
split it or give it another tool. In other steps change only what follows from that, such as numbers. \
The reviewer could not see the task: if the feedback would harm the plan, send it back unchanged.
{setting}""",
)


@dataclass(frozen=True)
class Step:
    """One step of a plan: a prompt for a tool, and the steps whose results it needs."""

    tool: str
    prompt: str
    depends_on: tuple[int, ...] = ()
    """Steps are numbered from 1."""


@dataclass(frozen=True)
class Subject(Generic[P]):
    """The thing under review: its task, how its plan is shown as steps, and how a model writes a new plan."""

    task: str
    setting: str
    """The tools, and the rules of this kind of plan."""
    steps: Callable[[P], Sequence[Step]]
    schema: Schema
    read: Callable[[dict[str, Any]], P]
    """Raises ValueError for a plan that is not valid or is too long."""


@dataclass(frozen=True)
class Revision(Generic[P]):
    """A plan after one repair, and the reason for the repair."""

    plan: P
    reason: str


@dataclass
class Review(Generic[P]):
    """The outcome of a review: its revisions, its failures and how it ended."""

    revisions: list[Revision[P]] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """A step whose evaluation or repair failed is left as it was."""
    ending: Literal["settled", "stuck", "capped"] = "capped"
    """A last pass that changed nothing has settled, or is stuck if it had failures. Passes and tokens are capped."""


class _Feedback(BaseModel):
    feedback: str = ""
    tag: str

    @field_validator("tag")
    @classmethod
    def _known(cls, tag: str) -> str:
        if (tag := tag.strip().lower().replace("_", " ")) not in TAGS:
            raise ValueError(f"choose one of {', '.join(TAGS)}")
        return tag


async def review(context: TaskContext, subject: Subject[P], plan: P) -> Review[P]:
    """Review a plan's steps in order and repair them, pass after pass, until one changes nothing or a cap is met."""
    done: Review[P] = Review()
    for _ in range(MAX_PASSES):
        revised, failed, number, rescans = len(done.revisions), len(done.failures), 1, 0
        while number <= (length := len(subject.steps(plan))):
            if context.is_over_budget:
                return done
            try:
                if revision := await _revise(context, subject, plan, number):
                    done.revisions.append(revision)
                    plan = revision.plan
            except ModelFailure as failure:
                done.failures.append(str(failure))
            # After a split or a removal, another step stands in this place.
            look_again = len(subject.steps(plan)) != length and rescans < MAX_RESCANS
            number, rescans = (number, rescans + 1) if look_again else (number + 1, 0)
        if len(done.revisions) == revised:
            done.ending = "settled" if len(done.failures) == failed else "stuck"
            break
    return done


async def _revise(context: TaskContext, subject: Subject[P], plan: P, number: int) -> Revision[P] | None:
    steps = subject.steps(plan)
    earlier = [n for n in steps[number - 1].depends_on if 1 <= n <= len(steps)]
    case = sections(depends_on=listing(steps, earlier), step=listing(steps, [number]))
    schema = record(feedback=string(120), tag=choice(TAGS))
    with prefixed(f"step {number} was not reviewed", ModelFailure):
        found = await context.ask_judge(EVALUATOR(setting=subject.setting), case, schema, _Feedback.model_validate)
    if found.tag == FINE:
        return None
    reason = f"step {number}, {found.tag}: {cut(found.feedback, MAX_FEEDBACK_CHARS)}"
    case = sections(task=subject.task, plan=listing(steps), feedback=reason)
    with prefixed(f"{reason.rstrip('. ')}. It was not repaired", ModelFailure):
        revised = await context.ask_meta(OPTIMIZER(setting=subject.setting), case, subject.schema, subject.read)
    return None if list(subject.steps(revised)) == list(steps) else Revision(revised, reason)


def listing(steps: Sequence[Step], numbers: Sequence[int] | None = None) -> str:
    """The steps with these numbers, or all, in a line each."""

    def line(number: int) -> str:
        step = steps[number - 1]
        after = f", depends on {', '.join(map(str, step.depends_on))}" if step.depends_on else ""
        return f"{number}. [{step.tool}{after}] {step.prompt}"

    return "\n".join(map(line, range(1, len(steps) + 1) if numbers is None else numbers))
