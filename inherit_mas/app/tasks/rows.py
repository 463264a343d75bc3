"""One row as the text of a task. The reader of task files and a served team share this, so both say the same."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, is_dataclass
from datetime import datetime, time
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel

from inherit_mas.core.errors import InputError
from inherit_mas.core.text import as_text, well_formed
from inherit_mas.data.columns import PROMPT, REPLY, column_key, usual_inputs
from inherit_mas.data.json_rows import is_chat
from inherit_mas.data.records import as_float32
from inherit_mas.data.rows import as_fields

MAX_TASK_CHARS = 1_000_000
MAX_DEPTH = 50


class EmptyTask(InputError):
    """A row whose input columns hold nothing."""


def task_text(row: Mapping[str, Any] | str | list[Any], input_columns: Sequence[str] = ()) -> str:
    """The text that agents are given for a row. It holds nothing of the row's other columns.

    Args:
        row: A text, a list of chat messages, or columns by name in any letter case.
        input_columns: The columns to show. With none, the one that has a usual name, such as `question`.

    Raises:
        InputError: A column is missing, or the text is empty or too long.

    Example:
        >>> task_text({"Subject": "Hi", "Body": "Where is it?", "Queue": "post"}, ["subject", "body"])
        'subject: Hi\\nbody: Where is it?'
    """
    is_numbered = bool(input_columns) and all(map(str.isdigit, input_columns))
    if (fields := as_fields(row)) is None or (type(row) in (list, tuple) and not is_numbered):
        hides_reply = is_chat(row) and all(name.endswith(PROMPT) for name in input_columns)
        text = _input_text(chat_parts({"": row})[PROMPT] if hides_reply else row)
    else:
        cells = by_key(fields)
        keys = list(map(column_key, input_columns)) or usual_inputs(cells)
        if not input_columns:
            keys = [key + PROMPT if key + PROMPT in cells else key for key in keys]
        if not (input_columns or len(keys) == 1):
            raise InputError("give the task as a text, or as a row with the one column task")
        if missing := [key for key in keys if key not in cells]:
            raise InputError(f"the row has no column {missing[0]!r}")
        texts = {key: _input_text(cells[key]) for key in keys}
        text = "\n".join(f"{key}: {text}" if len(keys) > 1 else text for key, text in texts.items() if text)
    if not text:
        raise EmptyTask(f"the task is missing: {' and '.join(input_columns) or 'its text'} cannot be empty")
    if len(text) > MAX_TASK_CHARS:
        raise InputError(f"a task has at most {MAX_TASK_CHARS:,} characters")
    return text


def by_key(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A row's cells by the keys of their columns. Of two with one key, the first counts."""
    return {column_key(name): cell for name, cell in [*chat_parts(fields).items(), *reversed(list(fields.items()))]}


def chat_parts(fields: Mapping[str, Any]) -> dict[str, Any]:
    """More columns for each that holds a chat: the chat up to the assistant's last turn, and that turn's text."""
    parts = {}
    for name, cell in fields.items():
        if not isinstance(cell, str) and is_chat(chat := cell.tolist() if hasattr(cell, "tolist") else cell):
            parts[name + PROMPT] = chat
            if _role(chat[-1]) == "assistant":
                parts |= {name + PROMPT: chat[:-1], name + REPLY: _said(chat[-1])}
    return parts


def value_text(value: Any) -> str:
    """A cell as text: nothing for a missing value, a whole number without a point, and a list or object as JSON."""
    data = json_data(value)
    return "" if data is None else as_text(data).replace("\N{NO-BREAK SPACE}", " ").strip()


def json_data(value: Any, depth: int = 0) -> Any:
    """A cell of a file or a data frame as JSON data. Each library's mark of a missing value becomes None."""
    if depth > MAX_DEPTH:
        raise InputError(f"a value is nested deeper than the limit of {MAX_DEPTH}")
    match value:
        case Enum():
            return json_data(value.value, depth)
        case str():
            return well_formed(value)
        case None | int():
            return value
        case float():
            return None if value != value else int(Decimal(str(value))) if value.is_integer() else float(value)
        case BaseModel():
            return json_data(dict(value), depth)
        case Mapping():
            return {str(name): json_data(item, depth + 1) for name, item in value.items()}
        case list() | tuple():
            return [json_data(item, depth + 1) for item in value]
        case set() | frozenset():
            return sorted(json_data(list(value), depth), key=as_text)
        case _ if is_dataclass(value) and not isinstance(value, type):
            return json_data(asdict(value), depth)
        case _ if type(value).__name__ in ("NAType", "NaTType"):
            return None
        case _ if str(getattr(value, "dtype", "")) == "float32":
            return json_data(as_float32(value.tolist()), depth + 1)
        case datetime() if value.time() == time() and not value.tzinfo:  # as a data frame holds a date
            return str(value.date())
        case bytes():
            try:
                return value.decode()
            except UnicodeDecodeError:
                raise InputError("a value holds bytes that are not text") from None
    return json_data(value.tolist(), depth + 1) if hasattr(value, "tolist") else str(value)


def _input_text(value: Any) -> str:
    data = json_data(value)
    if not is_chat(data):
        return value_text(data) if data not in ([], {}) else ""
    turns = [(_role(turn), text) for turn in data if (text := _said(turn))]
    if [role for role, _ in turns] == ["user"]:
        return turns[0][1]
    return "\n\n".join(f"{role.capitalize()}: {text}" for role, text in turns)


def _role(message: Mapping[str, Any]) -> str:
    role = value_text(message.get("role", message.get("from"))).lower()
    return role if "role" in message else {"human": "user", "gpt": "assistant"}.get(role, role)


def _said(message: Mapping[str, Any]) -> str:
    """Return the text of a chat message, whose content is a text or a list of parts."""
    content = json_data(message.get("content", message.get("value")))
    if not isinstance(content, list):
        return value_text(content)
    texts = [part.get("text") if isinstance(part, dict) else part for part in content]
    if None in texts:
        raise InputError("a message holds an image or another part that is not text, which agents cannot be shown")
    return "\n".join(map(value_text, texts)).strip()
