"""The tool results that one node is shown: its own, and those that the reports it reads rest on."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby

from inherit_mas.core.environment import Environment, Passage
from inherit_mas.core.evidence import digest_observations
from inherit_mas.core.text import cut
from inherit_mas.core.tool import Observation

REPEATED = "Nothing new: this is shown above."
MAX_PASSAGE_CHARS = 1_500
"""The room for other nodes' passages that no report points to. Those that one points to come first."""
ROOM_CHARS = 2_500
"""Past this much of other nodes' results, only the rows that a report mentions are added."""
MAX_CHARS = 12_000

_NUMBER = re.compile(r"\[(\d{1,6})\]")


class Evidence:
    """Shows each result and each passage once, and numbers the passages so that an output can cite them."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._shown: list[Observation] = []
        self.numbers: dict[Passage, int] = {}

    def show(self, seen: Observation, but: Collection[Passage] = ()) -> str:
        """Return the text of what is new in a result, leaving out the passages in `but`."""
        if seen.failed:
            return seen.result
        if seen in self._shown:
            return REPEATED
        passages = self._environment.passages(seen)
        kept = [passage for passage in passages if passage not in but]
        self._shown += [seen] if len(kept) == len(passages) else []  # or asking again is the way to see the rest
        return (self._numbered(kept) or REPEATED) if passages else seen.result

    def show_first(self, reads: Iterable[Observation], but: Collection[Passage]) -> str:
        """Show results that the node did not ask for, each under a line that tells it not to ask again."""
        shown = ((seen, self.show(seen, but)) for seen in reads)
        return "\n".join(
            f"{seen.tool if self._environment.passages(seen) else seen.call} has been run for you, and found:\n{text}"
            for seen, text in shown
            if text != REPEATED
        )

    def show_from_others(
        self, task: str, observations: Sequence[Observation], reports: Sequence[tuple[str, Mapping[Passage, int]]]
    ) -> str:
        """Show other nodes' results, as far as there is room. Each report comes with its author's passage numbers."""
        found = [(seen, self._environment.passages(seen)) for seen in observations if not seen.failed]
        said = [text for text, _ in reports]
        cited = {p for text, numbers in reports for p, number in numbers.items() if f"[{number}]" in text}
        passages = self._within_bounds([p for _, some in found for p in some], cited, " ".join(said))
        others = [seen for seen, some in found if not some and seen not in self._shown]
        digest = cut(digest_observations(task, said, others, ROOM_CHARS), MAX_CHARS) if others else ""
        if "[cut: " not in digest:  # or asking again is the way to see the rest
            self._shown += others
        return "\n".join(filter(None, [self._numbered(passages), digest]))

    def renumbered(self, report: str, theirs: Mapping[Passage, int]) -> str:
        """Rewrite another node's report so that it points to passages by this node's numbers."""
        passages = {number: passage for passage, number in theirs.items()}

        def ours(found: re.Match[str]) -> str:
            passage = passages.get(int(found[1]))
            return f"[{self.numbers.get(passage, passage.source)}]" if passage else found[0]

        return _NUMBER.sub(ours, report)

    def _within_bounds(self, passages: Sequence[Passage], cited: set[Passage], said: str) -> list[Passage]:
        """Choose passages by whole sources: those cited, then those named, then the rest while there is room."""
        by_source: dict[str, list[Passage]] = {}
        for passage in dict.fromkeys(p for p in passages if p not in self.numbers):
            by_source.setdefault(passage.source, []).append(passage)
        ranks = {name: 2 if cited.intersection(own) else int(name in said) for name, own in by_source.items()}
        kept, size = set(), 0
        for name in sorted(ranks, key=ranks.__getitem__, reverse=True):
            more = sum(len(passage.text) for passage in by_source[name])
            if size + more <= (MAX_CHARS if ranks[name] else MAX_PASSAGE_CHARS):
                kept.add(name)
                size += more
        return [passage for name, own in by_source.items() if name in kept for passage in own]

    def _numbered(self, passages: Iterable[Passage]) -> str:
        """Number the new passages and write them out.

        The number follows its passage, so a model that quotes the one goes on to copy the other.
        """
        new = [passage for passage in dict.fromkeys(passages) if passage not in self.numbers]
        self.numbers |= {passage: number for number, passage in enumerate(new, len(self.numbers) + 1)}
        return "\n".join(
            f"{source}: {' '.join(f'{p.text} [{self.numbers[p]}]' for p in own)}"
            for source, own in groupby(new, lambda passage: passage.source)
        )
