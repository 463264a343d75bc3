"""Which columns of a user's rows hold the input, the answer and the id."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from unicodedata import normalize

from inherit_mas.core.errors import InputError
from inherit_mas.core.logs import log

INPUTS = ("task", "question", "input", "prompt")
LAST_RESORTS = ("text", "messages")
"""One is the input only where no column has another of the names, since beside a question it may be a passage."""
ANSWERS = ("answer", "target", "label", "golden_answers")
PROMPT, REPLY = ".prompt", ".reply"
"""After the name of a column of chats, these name all but the assistant's last turn, and that turn."""
QUOTES = {"double": '"', "single": "'", "none": None}

_NAMES_LISTED = 30


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """A column's name in lower case with underscores, so that "Due Date" and `due_date` are the same."""
    return re.sub(r"[\s_-]+", "_", normalize("NFC", name).strip().lower())


@dataclass(frozen=True)
class Columns:
    """The columns that were chosen, as the rows spell them."""

    inputs: tuple[str, ...] = ()
    answer: str | None = None
    id: str | None = None


def usual_inputs(keys: Collection[str]) -> list[str]:
    return [key for key in INPUTS if key in keys] or [key for key in LAST_RESORTS if key in keys][:1]


def is_squad(keys: set[str]) -> bool:
    """Whether the columns are those of SQuAD, whose questions cannot be answered without their context."""
    return {"context", "question", "answers"} <= keys and keys.isdisjoint(ANSWERS)


@dataclass(frozen=True)
class ColumnChoice:
    """The columns that the user named, and what they said about the file. For the rest, the usual is taken."""

    inputs: Sequence[str] = ()
    answer: str | None = None
    id: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    quotes: str | None = None
    spelling: str = "--{}"
    """How a message names one of these options. It is empty where the user cannot give them."""

    def __post_init__(self) -> None:
        for option in "encoding", "sheet":
            if not isinstance(getattr(self, option), str | None):
                raise InputError(f"{self.flag(option)} takes a name, as text")
        if self.quotes not in (None, *QUOTES):
            raise InputError(f"{self.flag('quotes')} takes one of {listed(QUOTES)}")

    def flag(self, option: str, value: str | int = "") -> str:
        """An option as the user would type it."""
        typed = self.spelling.format(option)
        return f"{typed}{value!r}" if value and typed.endswith("=") else f"{typed} {value}".rstrip()

    def or_else(self, remedy: str) -> str:
        """Return ", or REMEDY" to end a message with, or nothing where the user cannot give options."""
        return f", or {remedy}" if self.spelling else ""

    @property
    def named(self) -> list[str]:
        return [name for name in (*self.inputs, self.answer, self.id) if name]

    @property
    def positions(self) -> list[str]:
        """The columns that were named, if all are numbers from 1 and so need no header."""
        return self.named if self.inputs and all(re.fullmatch("[1-9][0-9]{0,2}", name) for name in self.named) else []

    def is_own_layout(self, keys: Collection[str]) -> bool:
        """Whether the rows have `id` and `task`, and no input is named. No other column makes those ambiguous."""
        return "id" in keys and "task" in keys and not self.inputs

    def has_input(self, keys: set[str]) -> bool:
        return all(_is_among(name, keys) for name in self.inputs) if self.inputs else bool(usual_inputs(keys))

    def fit(self, keys: set[str]) -> int:
        """Score how likely a row with these column keys is to be the header, and not a title or data."""
        named = sum(_is_among(name, keys) for name in self.named)
        usual = bool(not self.inputs and usual_inputs(keys)) + bool(not self.answer and keys & {*ANSWERS})
        return 2 * named + (4 if self.is_own_layout(keys) else usual + (not self.id and "id" in keys))

    def choose_sheet(self, sheets: Mapping[str, set[str]], source: object) -> str:
        """Choose the sheet of a workbook, or the key of a JSON object. `sheets` has the column keys of each."""
        if self.sheet:
            if self.sheet not in sheets:
                raise InputError(f"{source} has no rows under {self.sheet!r}, only under {listed(sheets)}")
            return self.sheet
        fitting = [name for name, keys in sheets.items() if self.has_input(keys)]
        if len(fitting) > 1:
            remedy = self.or_else(f"name it with {self.flag('sheet')}")
            raise InputError(f"{source} has rows under {listed(fitting)}: keep only the one that is meant{remedy}")
        best = max(fitting or sheets, key=lambda name: (self.fit(sheets[name]), len(sheets[name])))
        if self.fit(sheets[best]) and (others := [name for name in sheets if name != best]):
            log().warning(f"{source}: the rows under {best!r} are read, and not those under {listed(others)}")
        return best

    def choose(self, names: Iterable[str], source: object) -> Columns:
        """Choose the input, answer and id columns among `names`.

        Raises `InputError`, with a list of the columns, if one is missing or two could be meant.
        """
        spelled: dict[str, str] = {}
        for name in names:
            spelled.setdefault(column_key(name), name)

        def refuse(problem: str, option: str, more: str = "") -> InputError:
            remedy = f"name {'each' if option == 'input' else 'one'} with {self.flag(option)}{more}"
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
                numbers = f". Without a header, number them, as in {self.flag('input', 1)} {self.flag('answer', 2)}"
                raise refuse("does not say which columns are the input", "input", numbers)
            if len(inputs) > 1:
                raise refuse(f"could have its input in {' or '.join(spelled[key] for key in inputs)}", "input")
            if is_squad({*spelled}) and not is_own and "context" not in answers:
                inputs.insert(0, "context")
        if answers and answers[0] in inputs:
            raise InputError(f"{spelled[answers[0]]!r} cannot be both an input and the answer, which no agent may see")
        usual = ("answers",) if is_squad({*spelled}) else ANSWERS
        answers = answers or [key for key in usual if key in spelled and key not in inputs]
        if len(answers) > 1 and is_own:
            answers = [key for key in answers if key == "answer"]
        if len(answers) > 1:
            raise refuse(f"could have its answers in {' or '.join(spelled[key] for key in answers)}", "answer")
        id = spelled.get(named(self.id, "id") if self.id else "id")
        return Columns(tuple(spelled[key] for key in inputs), spelled[answers[0]] if answers else None, id)


def _is_among(name: str, keys: set[str]) -> bool:
    return (key := column_key(name)) in keys or key.removesuffix(PROMPT).removesuffix(REPLY) in keys


def listed(names: Collection[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in list(names)[:_NAMES_LISTED]) or "none"
    return shown + (f" and {len(names) - _NAMES_LISTED:,} more" if len(names) > _NAMES_LISTED else "")
