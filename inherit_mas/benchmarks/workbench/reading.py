"""What agents have read for a task, and the reads that would bring what they missed.

Each of those is a call of the benchmark's own tools, which an agent could have made.
"""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

from inherit_mas.benchmarks.workbench.mentions import CATEGORIES, NAME, PERSON, Vocabulary, first_name, words
from inherit_mas.benchmarks.workbench.operation import as_given
from inherit_mas.benchmarks.workbench.reads import READS
from inherit_mas.benchmarks.workbench.searches import TOOLS, Search
from inherit_mas.benchmarks.workbench.tables import CALENDAR, CRM, DIRECTORY, EMAIL, Office
from inherit_mas.core.tool import Observation

FIND_ADDRESS = "company_directory.find_email_address"


class Reading:
    """The results of a task's successful reads, beside what the task mentions."""

    def __init__(self, office: Office, vocabulary: Vocabulary, task: str, observations: Sequence[Observation]) -> None:
        self.office, self.task, self.mentions = office, task, vocabulary.mentioned(task)
        read = {seen.call: seen for seen in observations if not seen.failed}.values()
        self.results = "\n".join(seen.result for seen in read)
        self.searches = [
            Search(office[READS[seen.tool].table], as_given(seen.arguments))
            for seen in read
            if seen.tool in TOOLS.values()
        ]
        self.ids: dict[str, set[str]] = {table: set() for table in TOOLS}
        """The rows that were shown, by table."""
        for search in self.searches:
            self.ids[search.table.name].update(search.shown)

    def further_reads(self) -> list[tuple[str, dict[str, Any]]]:
        """Look-ups of the colleagues and customers that the task names, and searches for rows that were missed."""
        known = f"{self.task.lower()} {self.results}"
        colleagues = [
            address for address in self.mentions[DIRECTORY].get(PERSON[DIRECTORY], ()) if address not in known
        ]
        customers = [Search(self.office[CRM], {NAME[CRM]: name}) for name in self.mentions[CRM].get(NAME[CRM], ())]
        searches = [*self._unread(customers), *(other for search in self.searches for other in self.instead_of(search))]
        lookups = [(FIND_ADDRESS, {"name": first_name(address)}) for address in colleagues]
        pages = {str(page): page.call for search in searches for page in self._new_pages(search)}
        return [*lookups, *pages.values()]

    def instead_of(self, search: Search) -> list[Search]:
        """Suggest searches for the unread rows that this one missed, by finding nothing or by reaching its limit."""
        if not search.shown:
            return self._unread(self._by_mentions(search) or self._in_other_tables())
        if not search.is_cut:
            return []
        if search.is_for_newest:
            return [] if "query" in search.arguments else self._unread(self._by_mentions(search))
        return self._unread(self._by_mentions(search) if search.is_too_wide else [search])

    def _unread(self, searches: Iterable[Search]) -> list[Search]:
        """Keep the searches that would bring a new row. One that is too wide is kept only for its newest emails."""
        return [s for s in searches if (s.table.name == EMAIL or not s.is_too_wide) and self._new_pages(s)]

    def _new_pages(self, search: Search) -> list[Search]:
        return [page for page in search.pages() if not self.ids[page.table.name].issuperset(page.shown)]

    def _by_mentions(self, search: Search) -> list[Search]:
        """Redo a search with the filters that the task mentions. It keeps its dates if anything lies between them."""
        if found := self._filtered(search, search.bounds):
            return found
        whole_days = [Search(search.table, search.bounds)] if search.table.name == CALENDAR and search.bounds else []
        return [*whole_days, *self._filtered(search, {})]

    def _in_other_tables(self) -> list[Search]:
        """Searches of the unread tables in which the task names more than a person, in case one of them was meant."""
        tables = (t for t in TOOLS if not self.ids[t] and self.mentions[t].keys() - {PERSON[t]})
        return [search for table in tables for search in self._filtered(Search(self.office[table], {}), {})]

    def _filtered(self, search: Search, bounds: dict[str, str]) -> list[Search]:
        """A search for each name that the task mentions, or else for each person.

        Categories narrow only one that needs it, since the task may name a category to move rows to.
        """
        table, found = search.table, []
        column = NAME[table.name] if NAME[table.name] in self.mentions[table.name] else PERSON[table.name]
        categories = [self._meant(search, category) for category in CATEGORIES.get(table.name, ())]
        for subject in self._meant(search, column):
            wide = Search(table, subject | bounds)
            if subject and not wide.is_too_wide:
                found.append(wide)
            else:
                for chosen in product(*categories):
                    found.append(Search(table, subject | {k: v for one in chosen for k, v in one.items()} | bounds))
        return [other for other in found if other.arguments and other.shown]

    def _meant(self, search: Search, column: str) -> list[dict[str, str]]:
        """A filter for each value of the column that the task mentions: those that the search tried for, if any."""
        table = search.table.name
        values = self.mentions[table].get(column, [])
        tried = words(" ".join(search.arguments.values()))
        argument = column if table in CATEGORIES else "query"
        return [{argument: value} for value in [v for v in values if words(v)[0] in tried] or values] or [{}]
