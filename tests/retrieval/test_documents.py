import os
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inherit_mas.core.errors import InputError
from inherit_mas.retrieval import documents, read_paragraphs
from inherit_mas.retrieval.documents import layout, limits
from inherit_mas.retrieval.documents.blocks import LeftOut, paragraphs
from inherit_mas.retrieval.documents.pdf import read_pages
from tests.retrieval.samples import PICTURE, docx, paragraph, pdf, run, table, text

KEY = pdf(text("The spare key is at the front desk."))


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [(title.removeprefix(f"{name} "), *sentences) for title, sentences in read_paragraphs(tmp_path / name)]

    return read


def row(y, *cells, bold=False):
    return "".join(text(cell, 72 + 130 * column, y, bold=bold) for column, cell in enumerate(cells))


def margins(page):
    return text("Staff handbook", y=800, size=8) + text(f"Page {page} of 2", 280, 40, size=8)


def test_a_pdf_gives_whole_sentences_under_their_headings_and_pages(read):
    first = (
        "All staff, part-time ones too, get leave. Each claim for reim-\n"
        "bursement goes to Dr. Müller, who also answers the part-\n"
        "time staff.\n"
        "\n"
        "Bring these:\n"
        "• a note from your doctor, if you were away for more than\n"
        "three days\n"
        "• your badge\n"
        "\n"
        "Days that are left at the end of a year can be taken until"
    )
    pages = (
        margins(1) + text("Leave", y=750, size=16) + text(first) + text("1 Or by post.", y=70, size=8),
        margins(2) + text("March of the next.") + text("Sick leave", y=690, bold=True) + text("Call us.", y=676),
    )
    assert read("a.PDF", pdf(*pages)) == [
        ("#1", "Staff handbook"),
        (
            "#2 (page 1): Leave",
            "All staff, part-time ones too, get leave.",
            "Each claim for reimbursement goes to Dr. Müller, who also answers the part-time staff.",
        ),
        (
            "#3 (page 1): Leave",
            "Bring these:",
            "• a note from your doctor, if you were away for more than three days",
            "• your badge",
        ),
        ("#4 (page 1): Leave", "Days that are left at the end of a year can be taken until March of the next."),
        ("#5 (page 1): Leave", "1 Or by post."),
        ("#6 (page 2): Sick leave", "Call us."),
    ]


def test_a_pdfs_table_names_its_columns_in_each_row(read):
    page = row(720, "City", "Limit", "Note", bold=True) + row(700, "Vienna", "€140", "Paid by the\nhost")
    page += row(665, "New\nYork", "$260", "None")
    assert read("a.pdf", pdf(page))[0][2:] == (
        "City: Vienna | Limit: €140 | Note: Paid by the host",
        "City: New York | Limit: $260 | Note: None",
    )


def test_a_sentence_goes_on_in_the_next_column(read):
    left = "\n".join(["one more line of the first column"] * 12)
    ((_, sentence),) = read("a.pdf", pdf(text(left) + text("and then it ends.", x=320)))
    assert sentence == f"{' '.join(left.split())} and then it ends."


def test_a_raised_number_is_a_power_or_points_to_a_footnote(read):
    raised = "/R 7 Tf 4 Ts ({}) Tj /R 11 Tf 0 Ts"
    page = f"BT /R 11 Tf 72 720 Td (It holds 10) Tj {raised.format(3)} ( files.) Tj {raised.format(1)} ( Ask.) Tj ET"
    assert read("a.pdf", pdf(page)) == [("#1 (page 1)", "It holds 10^3 files.", "Ask.")]


def test_lines_that_differ_from_page_to_page_are_no_running_headers(read):
    found = read("a.pdf", pdf(*(text(f"Invoice {1000 + n}\n\nTotal: {70 + n}") for n in (1, 2, 3))))
    assert found == [(f"#{n} (page {n})", f"Invoice {1000 + n}", f"Total: {70 + n}") for n in (1, 2, 3)]


_type = st.tuples(st.sampled_from(["{}", "A {}.", "• {}:", "1. {} and"]), st.sampled_from([8, 11, 18]), st.booleans())


@given(st.dictionaries(st.tuples(st.integers(0, 4), st.integers(1, 9)), _type, min_size=1, max_size=8))
def test_a_pdf_keeps_every_word_wherever_it_stands(lines):
    words = [f"w{letter}x" for letter in "abcdefgh"[: len(lines)]]
    page = "".join(
        text(form.format(word), 110 * x, 14 * y, size, bold)
        for word, ((x, y), (form, size, bold)) in zip(words, lines.items(), strict=True)
    )
    found = str(list(paragraphs("a", layout.blocks(read_pages(pdf(page), LeftOut())))))
    assert [word for word in words if word not in found] == []


def test_threads_may_read_pdfs_at_once(tmp_path):
    (tmp_path / "a.pdf").write_bytes(KEY)
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda path: list(read_paragraphs(path)), [tmp_path] * 40))
    assert found == [[("a.pdf #1 (page 1)", ("The spare key is at the front desk.",))]] * 40


def test_a_word_file_gives_headings_tables_notes_and_accepted_changes(read):
    changed = (
        f"<w:p>{run('The limit is ')}<w:del><w:r><w:delText>old</w:delText></w:r></w:del><w:ins>{run('<new>.')}</w:ins>"
        f'<w:r><w:footnoteReference w:id="1"/></w:r>{run(" Ask first.")}</w:p>'
    )
    file = docx(
        paragraph("Travel", "Heading1"),
        paragraph("Hotels", "Heading2"),
        changed,
        table(("City", "Limit", "Note"), ("Wien", "€140", "No bar. No spa."), ("東京", "¥9,000", "")),
        paragraph("Contact", bold=True),
        table(("Name", "Ann"), ("Phone", "204")),
        footnotes=f'<w:footnote w:id="1">{paragraph("Since May.")}</w:footnote>',
    )
    assert read("a.docx", file) == [
        ("#1: Hotels", "Travel", "The limit is <new>.", "Ask first."),
        ("#2: Hotels", "City: Wien | Limit: €140 | Note: No bar. No spa.", "City: 東京 | Limit: ¥9,000"),
        ("#3: Contact", "Name | Ann", "Phone | 204"),
        ("#4: Contact", "1. Since May."),
    ]


def test_a_page_gives_its_content_without_scripts_and_navigation(read):
    page = """<!doctype html><title>Returns</title><style>p { color: red }</style>
        <nav><a href=/>Home</a></nav><div class="breadcrumb">Help</div><script>say("<p>Buy now.</p>")</script>
        <p>Send it back with<b>in</b> 30&nbsp;days.<sup><a href="#n">[1]</a></sup> Boxes hold
           10<sup>3</sup> &amp; <del>less</del> more.<p hidden>Old.<!-- Note. -->
        <h2>2.1. Steps<a class=headerlink>¶</a></h2><p>Do this:<ol start=3><li><p>Pack it.<li>Post it.</ol>
        <pre>a = 1\nb = 2</pre><h2>住所</h2><p><ruby>東京<rt>とうきょう</rt></ruby>の本
           社です。駅に近い。"""
    assert read("a.htm", page) == [
        ("#1: Returns", "Send it back within 30 days.", "Boxes hold 10^3 & more."),
        ("#2: 2.1. Steps", "Do this:", "3. Pack it.", "4. Post it."),
        ("#3: 2.1. Steps", "a = 1", "b = 2"),
        ("#4: 住所", "東京の本社です。", "駅に近い。"),
        ("#5: 住所", "とうきょう"),
    ]
    assert read("b.html", "<header>Shop</header><main><p>Open daily.</main><footer>Cookies") == [("#1", "Open daily.")]


def test_cells_that_span_are_repeated_and_a_table_for_layout_is_text(read):
    page = """<table><tr><td><h1>Rates</h1><td><table>
        <tr><th rowspan=2>Land<th colspan=2>Night<tr><th>Low<th>High
        <tr><td rowspan=2>Japan<td>1<td>2<tr><td colspan=2>3<tr><td colspan=3>All in euros</table></table>"""
    assert read("a.html", page) == [
        (
            "#1: Rates",
            "Land: Japan | Night Low: 1 | Night High: 2",
            "Land: Japan | Night Low: 3 | Night High: 3",
            "All in euros",
        )
    ]


def test_xhtml_may_have_empty_elements_and_an_item_its_own_number(read):
    page = '<head><title/><script src="a.js"/></head><ol><li>One.</li><li value="7">Seven.</li><li>Eight.</li></ol>'
    assert read("a.xhtml", page) == [("#1", "1. One.", "7. Seven.", "8. Eight.")]


def test_a_word_file_keeps_a_field_and_ruby_in_their_sentence_and_its_header_once(read):
    ruby = f"<w:r><w:ruby><w:rt>{run('とうきょう')}</w:rt><w:rubyBase>{run('東京')}</w:rubyBase></w:ruby></w:r>"
    body = f'<w:p><w:fldSimple w:instr="AUTHOR">{run("Ann")}</w:fldSimple>{run(" is in ")}{ruby}{run(".")}</w:p>'
    file = docx(body, header1=paragraph("Draft."), header2=paragraph("Draft."))
    assert read("a.docx", file) == [("#1", "とうきょう", "Draft."), ("#2", "Ann is in 東京.")]


def test_what_can_be_seen_and_is_left_out_is_named(read, capsys):
    notes = b"/Annots [<< /Subtype /FreeText /Contents (No) >> << /Subtype /Widget >>] /Contents 4"
    read("a.pdf", KEY.replace(b"/Contents 4", notes))
    read("a.docx", docx(paragraph("Yes."), comments=f'<w:comment w:id="1">{paragraph("No.")}</w:comment>'))
    read("a.html", "<main>Yes.<sup><a href=#n>[1]</a></sup></main><footer>No.")
    assert capsys.readouterr().err.replace("[warning] skipped: ", "").splitlines() == [
        "'a.pdf' is read without its comments",
        "'a.pdf' is read without its form fields",
        "'a.docx' is read without its comments",
        "'a.html' is read without its text outside the <main> element",
    ]


@pytest.mark.parametrize(
    ("declaration", "codec", "words"),
    [
        ('<meta http-equiv="Content-Type" content="text/html; charset=ISO-8859-1">', "cp1252", "“Café” €5"),
        ("<META CHARSET=Shift_JIS>", "cp932", "①髙橋"),
        ("<meta charset='gb2312'>", "gbk", "镕基"),
        ('<?xml version="1.0" encoding="windows-874"?>', "cp874", "ไทย"),
        ("<meta charset=latin1>", "utf-16", "Café"),
        ("<meta charset=utf-16>", "utf-8", "Café"),
        ("", "utf-8-sig", "Café"),
    ],
)
def test_a_page_is_read_in_its_charset_as_a_browser_would(read, declaration, codec, words):
    assert read("a.html", f"{declaration}<p>{words}".encode(codec)) == [("#1", words)]


def claiming(size, file):
    """A Word file whose directory gives this size for its last part."""
    place = file.rindex(b"PK\x01\x02") + 24
    return file[:place] + struct.pack("<I", size) + file[place + 4 :]


BAD = {
    "locked.pdf": (pdf(text("Secret."), locked=True), "is encrypted"),
    "no-pages.pdf": (pdf(), "is damaged"),
    "cut.pdf": (KEY[:200], "is damaged"),
    "scan.pdf": (pdf(PICTURE), "holds pictures and no text; run it through OCR"),
    "blank.pdf": (pdf(""), "holds no text"),
    "empty.docx": (b"", "holds no text"),
    "locked.docx": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "is encrypted"),
    "cut.docx": (docx(paragraph("Text."))[:-30], "is damaged"),
    "unclosed.docx": (docx("<w:p>"), "is damaged"),
    "deep.docx": (docx("<w:p>" * 5_000, "</w:p>" * 5_000), "is damaged"),
    "entities.docx": (docx("&a;", prolog='<!DOCTYPE d [<!ENTITY a "a">]>'), "is damaged"),
    "large.docx": (claiming(2**31, docx()), "is past the limit of 250,000,000 bytes once unpacked"),
    "understated.docx": (claiming(100, docx(paragraph("a" * 10_000))), "is damaged"),
    "tags.docx": (docx("<a/>" * 2_000_000), "is past the limit of 2,000,000 tags"),
    "deep.html": (b"<div>" * 100_000, "is past the limit of 2,000 tags inside one another"),
    "latin.html": (b"<p>Caf\xe9", "is not text in the charset that it declares"),
    "app.html": (b"<title>App</title><script>start()</script>", "holds no text"),
    "latin.txt": (b"Caf\xe9", "is not UTF-8 text"),
    "old.doc": (b"\xd0\xcf", "is not a .pdf, .docx, .html, .txt, .md or .rst file; save it as .docx"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_gets_one_line_that_names_it(read, name):
    content, why = BAD[name]
    with pytest.raises(InputError) as refusal:
        read(name, content)
    assert f"{name} {why}" in str(refusal.value) and "\n" not in str(refusal.value)


@pytest.mark.parametrize("limit", ["BYTES", "PAGES", "CHARACTERS"])
def test_a_pdf_past_a_limit_is_refused(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, small := getattr(limits, limit)._replace(most=1))
    with pytest.raises(InputError, match=f"past the limit of 1 {small.unit}; split it"):
        read("a.pdf", pdf(text("One."), text("Two.")))


def test_the_manual_states_the_limits():
    manual = (Path(__file__).parents[2] / "docs/formats.md").read_text("utf-8")
    stated = [f"{limit.most:,} {limit.unit}" for limit in vars(limits).values() if isinstance(limit, limits.Limit)]
    assert stated and [limit for limit in stated if limit not in manual] == []


def test_all_that_a_folder_holds_is_read_or_named(cli):
    for name, content in {
        "deep/mixed.pdf": pdf(PICTURE, text("Read."), "", PICTURE),
        "locked.pdf": BAD["locked.pdf"][0],
        "a.png": b"",
        "b\x1b[2J.png": b"",
        "blank.md": b"\n",
        "~$open.docx": b"",
        ".git/config.txt": b"Hidden.",
    }.items():
        Path("docs", name).parent.mkdir(parents=True, exist_ok=True)
        Path("docs", name).write_bytes(content)
    Path("docs/link").symlink_to("deep")
    os.mkfifo("docs/pipe.txt")
    ran = cli("index", "docs", "--out", "docs/out", "--json")
    assert ran.err.replace("[warning] skipped: ", "").splitlines() == [
        "each of '.git', '~$open.docx' is hidden",
        r"each of 'a.png', 'b\x1b[2J.png' is not a .pdf, .docx, .html, .txt, .md or .rst file",
        "'blank.md' holds no text",
        "'deep/mixed.pdf (pages 1, 4)' holds pictures and no text; run it through OCR",
        "'link' is a link to a folder",
        "'locked.pdf' is encrypted; save a copy without the password",
        "'out' is an index",
        "'pipe.txt' is not a file that can be opened",
    ]
    assert (ran.json["paragraphs"], len(ran.json["skipped"])) == (1, 10)
    assert ran.json["skipped"][0] == {"file": ".git", "why": "is hidden"}


def test_agents_search_a_pdf_and_a_folder_with_nothing_to_read_costs_nothing(cli, server):
    Path("docs").mkdir()
    Path("docs/locked.pdf").write_bytes(BAD["locked.pdf"][0])
    Path("tasks.csv").write_text("id,task\n1,Where is the key?\n")
    flags = ["--data", "tasks.csv", "--docs", "docs", "--candidates", 1]
    (line,) = cli.run(*flags, env="tasks", status=2)["stderr"].splitlines()
    assert "'locked.pdf' is encrypted" in line and not server.requests
    Path("docs/key.pdf").write_bytes(KEY)
    assert "'locked.pdf' is encrypted" in cli.run(*flags, env="tasks")["stderr"]
    assert "The spare key is at the front desk." in server.asked("worker")[0].text


def test_a_missing_extra_is_named_and_text_files_are_still_read(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    monkeypatch.delitem(sys.modules, "inherit_mas.retrieval.documents.pdf")
    monkeypatch.delattr(documents, "pdf")
    (tmp_path / "key.pdf").write_bytes(KEY)
    advice = "'key.pdf' needs the `documents` extra. In a clone of the project, run: pip install \".[documents]\""
    with pytest.raises(InputError) as refusal:
        list(read_paragraphs(tmp_path))
    (tmp_path / "notes.txt").write_text("Read.")
    assert list(read_paragraphs(tmp_path)) == [("notes.txt #1", ("Read.",))]
    assert advice in str(refusal.value) and advice in capsys.readouterr().err
