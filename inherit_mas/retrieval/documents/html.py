"""The headings, paragraphs, lists and tables of an HTML page, through selectolax."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from html import escape
from itertools import accumulate, islice

import webencodings
from selectolax.lexbor import LexborHTMLParser, LexborNode

from inherit_mas.retrieval.documents import limits
from inherit_mas.retrieval.documents.blocks import (
    Block,
    Heading,
    LeftOut,
    could_be_heading,
    item_sentences,
    row_sentences,
)
from inherit_mas.retrieval.paragraph import MAX_HEADING_CHARS
from inherit_mas.retrieval.sentences import split_sentences, unwrapped

MAX_HEAD_BYTES = 65_536
MAX_SPANNED_COLUMNS = 100

_UNSEEN = """
    script, style, noscript, template, iframe, datalist, annotation, rp, svg :is(title, desc, metadata),
    [hidden]:not([hidden=until-found], [role=tabpanel], [role=region]),
    [style*="display:none" i], [style*="display: none" i]
"""
_LEFT_OUT = {
    "navigation": """
        nav, select, [role=navigation], [role=search], [role=menu], [role=menubar],
        :is(div, ul, ol):is(#nav, #navbar, #navigation, .nav, .navbar, .navigation, .breadcrumb, .breadcrumbs),
        a.headerlink, sup > a[href^="#"], a[href^="#"] > sup, a[href^="#footnote-ref-"], a[href^="#endnote-ref-"]
    """,
    "struck-out text": "del, s, strike",
}
_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_LISTS = {"ul", "ol", "menu"}
_LINES = {"br", "li", "dt", "text"}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "caption", "center", "dd", "details", "div", "dl", "fieldset"),
    *("figcaption", "figure", "footer", "form", "header", "hr", "legend", "main", "p", "pre", "section", "summary"),
    *("table", "td", "th", "tr", *_HEADINGS, *_LISTS),
}
# A declaration that can be read as ASCII is not in UTF-16, whatever it says.
_CHARSET = re.compile(rb"""<(?:meta[^<>]*charset|\?xml[^<>]*encoding)\s*=[\s"']*(?!utf-16|unicode)([\w:.-]+)""", re.I)
_NESTING = re.compile(r"<(/?)(?:article|blockquote|center|div|dl|ol|section|span|table|ul)[\s>]", re.I)
# XHTML has these two forms. To a parser of HTML, the first never ends and the second is a comment.
_EMPTY_ELEMENT = re.compile(r"<([a-z][\w:.-]*+)(\s[^<>]*)?/>", re.I)
_CDATA = re.compile(r"<!\[CDATA\[((?:(?!<!\[CDATA\[|]]>).)*+)]]>", re.DOTALL)
_DIGIT = re.compile(r"\d")
_EXPONENT = re.compile(r"[-+\u2212]?\d+")
_RAISED = "\0"
"""Marks a raised number, or ten cubed would read as 103. The parser lets no such character through."""
_FOOTNOTE_MARK = re.compile(rf"(?<=[.,;:!?\u201d\u3002]){_RAISED}\d+")
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\xad\ufeff]")


def decoded(data: bytes) -> str:
    """A page's text, by its byte order mark, or else the charset that it declares, or else UTF-8."""
    declared = _CHARSET.search(data, 0, MAX_HEAD_BYTES)
    # Not Python's names: to a browser, and so to authors, ISO-8859-1 and Shift_JIS mean Windows' larger sets.
    charset = declared and webencodings.lookup(declared[1].decode())
    with suppress(UnicodeDecodeError):
        text: str = webencodings.decode(data, charset or webencodings.UTF8, errors="strict")[0]
        if "\0" not in text[:MAX_HEAD_BYTES]:
            return text
    raise limits.Unreadable("is not text in the charset that it declares, or in UTF-8 if none; save it as UTF-8")


def blocks(source: str, left_out: LeftOut) -> Iterator[Block | Heading]:
    """The page's main content, or else all of it, without scripts, navigation and what is hidden."""
    limits.TAGS.check(source.count("<"))
    source = _EMPTY_ELEMENT.sub(r"<\1\2></\1>", _CDATA.sub(lambda data: escape(data[1]), source))
    # The parser's time grows with the square of the depth, so this cannot wait for the tree.
    limits.DEPTH.check(max(accumulate(-1 if tag[1] else 1 for tag in _NESTING.finditer(source)), default=0))
    page = LexborHTMLParser(source, scripting=True)
    if page.body is None:
        return
    for kind, selector in {"": _UNSEEN, **_LEFT_OUT}.items():
        for node in reversed(page.css(f"body :is({selector})")):
            # A link that is only a mark, such as "[1]", holds no word.
            if kind and any(map(str.isalpha if kind == "navigation" else str.isalnum, node.text())):
                left_out.kinds.add(kind)
            node.decompose()
    main = [node for node in page.css("main, [role=main]") if node.text(strip=True)]
    content = main[0] if len(main) == 1 else page.body
    if (text := content.text(strip=True)) != page.body.text(strip=True):
        left_out.kinds.add("text outside the <main> element")
    if text:
        if (title := page.css_first("head > title")) and not (content.css_first("h1") and title.text().strip() in text):
            yield from _Reader().read(title)
        yield from _Reader().read(content)


@dataclass
class _Reader:
    """Gathers text as it walks a tree, and hands it over at the edge of each block."""

    words: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    readings: list[str] = field(default_factory=list)
    """What is set above words to say how they are read. It follows the block, so that no word is cut in two."""
    numbers: list[int | None] = field(default_factory=list)
    """For each open list, the number of its next item, if it counts in digits."""
    marker: str = ""
    bold: int = 0
    preformatted: int = 0
    all_bold: bool = True

    def read(self, root: LexborNode) -> Iterator[Block | Heading]:
        stack = [(root, True)]
        while stack:
            node, entering = stack.pop()
            tag = node.tag
            if node.is_text_node:
                self._add(node.text_content or "")
                continue
            if tag == "rt":
                self.readings.append(node.text(separator=" "))
                continue
            if tag in _LINES or tag in _BLOCKS:
                self._end_line()
            if tag in _HEADINGS or tag == "title" or (tag in _BLOCKS and not self.numbers):
                yield from self._end_block(is_heading=not entering and (tag in _HEADINGS or tag == "title"))
            if entering and tag == "table" and (rows := _data_rows(node)):
                yield from self._end_block()
                for caption in node.css("caption"):
                    yield Block(split_sentences(_text(caption)))
                yield Block(_table(rows))
                continue
            self._note(node, entering)
            if entering:
                stack += [(node, False), *((child, True) for child in reversed(list(node.iter(include_text=True))))]
            elif tag in _LISTS and not self.numbers:
                yield from self._end_block()
        self._end_line()
        yield from self._end_block()

    def _note(self, node: LexborNode, entering: bool) -> None:
        """Keep track of what an element means for the text inside it."""
        match node.tag:
            case "b" | "strong":
                self.bold += 1 if entering else -1
            case "pre":
                self.preformatted += 1 if entering else -1
            case "ol" if entering and not node.attributes.keys() & {"type", "reversed"}:
                self.numbers.append(_number(node, "start"))
            case tag if tag in _LISTS and entering:
                self.numbers.append(None)
            case tag if tag in _LISTS:
                self.numbers.pop()
            case "li" if entering and self.numbers and (number := self.numbers[-1]) is not None:
                number = _number(node, "value", number)
                self.marker, self.numbers[-1] = f"{number}. ", number + 1
            case "li":
                self.marker = "- " if entering and self.numbers else ""
            case "sup" if entering and node.first_child and _EXPONENT.fullmatch(node.first_child.text_content or ""):
                self.words.append(_RAISED)
            case "button" | "label":
                self.words.append(" ")

    def _add(self, text: str) -> None:
        self.all_bold &= bool(self.bold) or not text.strip()
        first, *others = text.split("\n") if self.preformatted else [text]
        self.words.append(first)
        for line in others:
            self._end_line()
            self.words.append(line)

    def _end_line(self) -> None:
        source = _INVISIBLE.sub("", _FOOTNOTE_MARK.sub("", "".join(self.words)).replace(_RAISED, "^"))
        if line := unwrapped("\n".join(filter(None, map(str.strip, source.split("\n"))))):
            self.lines.append(self.marker + line)
            self.all_bold &= not self.marker
            self.marker = ""
        self.words = []

    def _end_block(self, *, is_heading: bool = False) -> Iterator[Block | Heading]:
        if text := " ".join(self.lines):
            looks_like_heading = self.all_bold and len(self.lines) == 1 and could_be_heading(text)
            if looks_like_heading or (is_heading and len(text) <= MAX_HEADING_CHARS):
                yield Heading(text)
            else:
                yield Block([sentence for line in self.lines for sentence in item_sentences(line)])
        if self.readings:
            yield Block(split_sentences(" ".join(self.readings)))
        self.lines, self.readings, self.all_bold = [], [], True


def _text(node: LexborNode) -> str:
    parts = _Reader().read(node)
    return " ".join(part.text if isinstance(part, Heading) else " ".join(part.sentences) for part in parts)


def _data_rows(table: LexborNode) -> list[list[LexborNode]]:
    """Return the cells of a table of data by row, or nothing for a table that only lays out the page."""
    if table.attributes.get("role") == "presentation" or any(
        child.css_first("table, h1, h2, h3, h4, pre") for child in table.iter()
    ):
        return []
    rows = [cells for row in table.css("tr") if (cells := [cell for cell in row.iter() if cell.tag in ("td", "th")])]
    return rows if len(rows) > 1 and max(map(len, rows)) > 1 else []


def _table(rows: list[list[LexborNode]]) -> Iterator[str]:
    grid = _grid(rows)
    body = 1 if len(rows[0]) == 1 else 0  # after a title across the table
    yield from (sentence for cells in islice(grid, body) for sentence in row_sentences(cells[:1]))
    header: list[str] = []
    used: set[str] = set()
    for depth, (row, cells) in enumerate(zip(rows[body:], grid, strict=True), 1):
        is_last = body + depth == len(rows)
        if depth == 1:
            heads = _is_header(row) or _heads_numbers(row, rows[body + 1 :])
        else:  # a second row of the header divides columns of the first
            heads = depth == 2 and len(set(header)) < len(header) == len(cells) and _is_header(row)
        if heads and not is_last and max(map(len, cells)) <= MAX_HEADING_CHARS:
            columns = zip(header or cells, cells, strict=True)
            header = [" ".join(filter(None, dict.fromkeys(names))) for names in columns]
        else:
            cells = cells[:1] if len(row) == 1 and len(set(cells)) == 1 else cells
            used |= {name for name, cell in zip(header, cells, strict=False) if cell and len(cells) == len(header)}
            yield from row_sentences(cells, header)
    if not used.issuperset(filter(None, header)):  # a column that no row names
        yield from row_sentences(header)


def _heads_numbers(row: list[LexborNode], below: list[list[LexborNode]]) -> bool:
    """Whether a plain row is words above a column of numbers. Two columns may well be names and their values."""
    if len(row) < 3 or any(_DIGIT.search(cell.text()) for cell in row) or any(len(b) != len(row) for b in below):
        return False
    return any(all(_DIGIT.search(cell.text()) for cell in column) for column in zip(*below, strict=True))


def _is_header(row: list[LexborNode]) -> bool:
    filled = [cell for cell in row if cell.text(strip=True)]
    return len(filled) > 1 and all(
        cell.tag == "th" or cell.text(strip=True) == "".join(bold.text(strip=True) for bold in cell.css("b, strong"))
        for cell in filled
    )


def _grid(rows: Iterable[list[LexborNode]]) -> Iterator[list[str]]:
    """The text in each column of each row. A short cell is repeated in all the rows and columns that it spans."""
    spanning: dict[int, tuple[str, int]] = {}
    for number, row in enumerate(rows):
        spanning = {column: cell for column, cell in spanning.items() if cell[1] > number}
        texts = {column: text for column, (text, _) in spanning.items()}
        column = 0
        for cell in row:
            text = _text(cell)
            repeated = text if len(text) <= MAX_HEADING_CHARS else ""
            for _ in range(max(1, min(_number(cell, "colspan"), MAX_SPANNED_COLUMNS - column))):
                while column in texts:
                    column += 1
                texts[column], text = text, repeated
                if column < MAX_SPANNED_COLUMNS:
                    spanning[column] = repeated, number + _number(cell, "rowspan")
        yield [texts.get(column, "") for column in range(max(texts, default=-1) + 1)]


def _number(node: LexborNode, attribute: str, default: int = 1) -> int:
    digits = re.match(r"\s*(-?\d{1,9})", node.attributes.get(attribute) or "")
    return int(digits[1]) if digits else default
