"""Which columns of a user's rows hold the input, the answer and the id."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from inherit_mas.core.errors import InputError
from inherit_mas.data.table import column_key

INPUTS = ("task", "question", "input", "prompt")
LAST_RESORT = "text"
"""It is the input only where no column has one of the other names, since beside a question it is a passage."""
ANSWERS = ("answer", "target", "label", "golden_answers")

_COLUMNS_LISTED = 30


@dataclass(frozen=True)
class Columns:
    """The columns that were chosen, as the rows spell them."""

    inputs: tuple[str, ...] = ()
    answer: str | None = None
    id: str | None = None


def usual_inputs(keys: Collection[str]) -> list[str]:
    return [key for key in INPUTS if key in keys] or [LAST_RESORT] * (LAST_RESORT in keys)


@dataclass(frozen=True)
class ColumnChoice:
    """The columns that the user named. For the rest, the usual names are taken."""

    inputs: Sequence[str] = ()
    answer: str | None = None
    id: str | None = None
    spelling: str = "--{}"
    """How a message names one of the three options."""

    def is_own_layout(self, keys: Collection[str]) -> bool:
        """Whether the rows have `id` and `task`, and no input is named. No other column makes those ambiguous."""
        return "id" in keys and "task" in keys and not self.inputs

    def fit(self, keys: set[str]) -> int:
        """How sure it is that these are the keys of the header, and not of a title or of data."""
        named = sum(column_key(name) in keys for name in (*self.inputs, self.answer, self.id) if name)
        usual = bool(not self.inputs and usual_inputs(keys)) + bool(not self.answer and keys & {*ANSWERS})
        return 2 * named + (4 if self.is_own_layout(keys) else usual + (not self.id and "id" in keys))

    def choose(self, names: Iterable[str], source: object) -> Columns:
        """Raises `InputError`, with a list of the columns, if one is missing or two could be meant."""
        spelled: dict[str, str] = {}
        for name in names:
            spelled.setdefault(column_key(name), name)

        def refuse(problem: str, option: str) -> InputError:
            remedy = f"name {'each' if option == 'input' else 'one'} with {self.spelling.format(option)}"
            return InputError(f"{source} {problem}. Its columns are {listed(spelled.values())}: {remedy}")

        def named(name: str, option: str) -> str:
            if column_key(name) not in spelled:
                raise refuse(f"has no column {name!r}", option)
            return column_key(name)

        is_own = self.is_own_layout(spelled)
        answers = [named(self.answer, "answer")] if self.answer else []
        inputs = list(dict.fromkeys(named(name, "input") for name in self.inputs))
        if not inputs:
            inputs = ["task"] if is_own else usual_inputs(spelled.keys() - answers)
            if not inputs:
                raise refuse("does not say which columns are the input", "input")
            if len(inputs) > 1:
                raise refuse(f"could have its input in {' or '.join(spelled[key] for key in inputs)}", "input")
        if answers and answers[0] in inputs:
            raise InputError(f"{spelled[answers[0]]!r} cannot be both an input and the answer, which no agent may see")
        answers = answers or [key for key in ANSWERS if key in spelled and key not in inputs]
        if len(answers) > 1 and is_own:
            answers = [key for key in answers if key == "answer"]
        if len(answers) > 1:
            raise refuse(f"could have its answers in {' or '.join(spelled[key] for key in answers)}", "answer")
        id = spelled.get(named(self.id, "id") if self.id else "id")
        return Columns(tuple(spelled[key] for key in inputs), spelled[answers[0]] if answers else None, id)


def listed(names: Collection[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in list(names)[:_COLUMNS_LISTED]) or "none"
    return shown + (f" and {len(names) - _COLUMNS_LISTED:,} more" if len(names) > _COLUMNS_LISTED else "")
