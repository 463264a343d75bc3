"""Every reader of documents keeps each word that a person can see, or says what it left out."""

import re
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inherit_mas.retrieval import read_paragraphs
from tests.retrieval.samples import docx, paragraph, pdf, run, table, text

# Each @ becomes a word of its own. A form in a pair may be left out, with a warning that has the pair's first text.
LINES = [
    *(
        "@ @.",
        "@",
        "",
        "",
        "# @",
        "## @ ##",
        "### C# @",
        "@\n-----",
        "@\n=====",
        "---",
        "~~~\n# @\n~~~",
        "```@\n@\n```",
    ),
    *("~~~ @ @", "```", "    @", "- @", "> # @", "> " * 30 + "@", "| @ | @ |\n|---|---|", "[@]: @", "[^1]: @", "<b>@"),
    *("---\n@: @\n---", "# " + "@ " * 30, "@\n~~~~~", ".. @:: @"),
]
TAGS = [
    *(f"{tag} @ " for tag in ("<p>", "</p>", "<h1>", "<h2>", "</h1>", "<b>", "</b>", "<ol>", "</ol>", "<br>", "<pre>")),
    *(f"{tag} @ " for tag in ("<table>", "</table>", "<tr>", "<td>", "<th>", "<td colspan=2 rowspan=2>", "<caption>")),
    *(f"{tag} @ " for tag in ("<li>", '<li value="7">', "<title/>", '<script src="a.js"/>', "<textarea/>")),
    "<table><tr><th>@<th>@<tr><td>@<td></table>",
    "<table><tr><th>@<th>@<tr><td>@<td>@<td>@</table>",
    "<ruby>@<rt>@</rt></ruby> ",
    "<svg><text>@</text><text>@</text></svg>",
    "<![CDATA[ @ ]]>",
    "<details><summary>@</summary>@</details>",
    ("navigation", "<nav>@</nav>"),
    ("struck-out", "<s>@</s>"),
]
_MATH = "http://schemas.openxmlformats.org/officeDocument/2006/math"
_RUBY = f"<w:r><w:ruby><w:rt>{run('@')}</w:rt><w:rubyBase>{run('@')}</w:rubyBase></w:ruby></w:r>"
WORD = [
    *(paragraph("@ @."), paragraph("@", "Heading1"), paragraph("@", bold=True), table(("@", "@"), ("@", ""))),
    *(f"<w:p>{run('@ ')}<w:{tag}>{run('@')}</w:{tag}></w:p>" for tag in ("ins", "moveTo", "hyperlink", "dir", "bdo")),
    f'<w:p><w:fldSimple w:instr="AUTHOR">{run("@")}</w:fldSimple></w:p>',
    f"<w:p>{_RUBY}</w:p>",
    f"<w:sdt><w:sdtContent>{paragraph('@')}</w:sdtContent></w:sdt>",
    f"<w:p><w:r><w:drawing><box><w:txbxContent>{paragraph('@')}</w:txbxContent></box></w:drawing></w:r></w:p>",
    ("equations", f'<w:p><m:oMath xmlns:m="{_MATH}"><m:r><m:t>@</m:t></m:r></m:oMath></w:p>'),
    ("struck-out", "<w:p><w:r><w:rPr><w:strike/></w:rPr><w:t>@</w:t></w:r></w:p>"),
]
PRINTED = ["@", "A @.", "• @:", "1. @ and", "@ 1", "@ 2"]


def document(suffix, forms):
    """A file that is made of the forms, and for each of its words the warning that would excuse its loss."""
    words, numbers = {}, count()

    def filled(form):
        excuse, form = form if isinstance(form, tuple) else (None, form)

        def word(_):
            words[new := "q" + "".join(chr(97 + int(digit)) for digit in f"{next(numbers):03}") + "z"] = excuse
            return new

        return re.sub("@", word, form)

    parts = list(map(filled, forms))
    if suffix == "docx":
        return docx(*parts, header1=filled(paragraph("@"))), words
    if suffix == "pdf":  # three lines to a page, in places and sizes that follow from their order
        lines = [
            text(line, 72 + 150 * (n % 2), 700 - 14 * (n % 3), (11, 11, 8, 18)[n % 4]) for n, line in enumerate(parts)
        ]
        pages = ["".join(lines[start : start + 3]) for start in range(0, len(lines), 3)]
        running = filled("@")
        return pdf(*(text(f"{running} {n}", y=800, size=8) + page for n, page in enumerate(pages, 1))), words
    return ("" if "htm" in suffix else "\n").join([filled("@ "), *parts]).encode(), words


FORMS = {"txt": LINES, "md": LINES, "rst": LINES, "xhtml": TAGS, "docx": WORD, "pdf": PRINTED}


@pytest.mark.parametrize("suffix", FORMS)
@given(data=st.data())
def test_no_word_is_lost_without_a_warning(tmp_path_factory, suffix, data):
    content, words = document(suffix, data.draw(st.lists(st.sampled_from(FORMS[suffix]), min_size=1, max_size=12)))
    (path := tmp_path_factory.getbasetemp() / f"words.{suffix}").write_bytes(content)
    skipped = []
    found = str(list(read_paragraphs(path, skipped.extend)))
    assert [
        word for word, excuse in words.items() if word not in found and not (excuse and excuse in str(skipped))
    ] == []
