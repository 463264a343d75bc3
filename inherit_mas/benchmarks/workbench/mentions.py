"""The people, names and categories of the office's tables that a text mentions."""

import re
from collections import defaultdict

from inherit_mas.benchmarks.workbench.tables import CALENDAR, CRM, DIRECTORY, EMAIL, PROJECTS, Office
from inherit_mas.core.evidence import unescaped

PERSON = {
    CALENDAR: "participant_email",
    EMAIL: "sender/recipient",
    PROJECTS: "assigned_to_email",
    CRM: "assigned_to_email",
    DIRECTORY: "email_address",
}
NAME = {CALENDAR: "event_name", EMAIL: "subject", PROJECTS: "task_name", CRM: "customer_name"}
CATEGORIES = {PROJECTS: ("list_name", "board"), CRM: ("status", "product_interest")}

Mentions = dict[str, list[str]]
"""The values of one table that a text mentions, by column."""


class Vocabulary:
    """The values that a request can pick rows by. A colleague is mentioned by first name."""

    def __init__(self, office: Office) -> None:
        meanings: dict[str, dict[tuple[str, str, str], None]] = defaultdict(dict)
        for table, person in PERSON.items():
            for column in filter(None, (person, NAME.get(table), *CATEGORIES.get(table, ()))):
                for value in dict.fromkeys(row[column] for row in office[table].rows):
                    phrase = first_name(value) if column == person else " ".join(words(value))
                    meanings[phrase][table, column, value] = None
        self._meanings = {phrase: meanings[phrase] for phrase in sorted(meanings, key=len, reverse=True) if phrase}

    def mentioned(self, text: str) -> dict[str, Mentions]:
        """Find the values that a text mentions, by table.

        The longest phrase wins, so that a subject is not also the event that it is about.
        """
        rest = " ".join(words(text))
        found: dict[str, Mentions] = {table: {} for table in PERSON}
        for phrase, meanings in self._meanings.items():
            if phrase in rest:
                rest, times = re.subn(rf"\b{phrase}s?\b", "|", rest)
                for table, column, value in meanings if times else ():
                    found[table].setdefault(column, []).append(value)
        return found


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", unescaped(text).lower())


def first_name(address: str) -> str:
    return next(iter(words(address)), "")
