import asyncio
import bz2
import io
import json
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inherit_mas.core.errors import InputError
from inherit_mas.core.tool import Observation
from inherit_mas.retrieval import Corpus, Paragraph, build_index, open_index, read_paragraphs, search_tool
from inherit_mas.retrieval.paragraph import MAX_PARAGRAPH_CHARS
from inherit_mas.retrieval.prose import split_document
from inherit_mas.retrieval.sentences import split_sentences
from inherit_mas.retrieval.tool import numbered, retrieved, show

DANUBE = Paragraph("Danube", ("The Danube rises in Germany.", " ", " It flows through Vienna."))
ZURICH = Paragraph("Zürich", ("Zürich lies on a lake.",))
CORPUS = Corpus.in_memory([DANUBE, ZURICH])


def entries(*paragraphs):
    return "".join(json.dumps({"id": "1", "title": title, "text": text}) + "\n" for title, text in paragraphs)


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "corpus.jsonl"
    path.write_text(entries(DANUBE, ZURICH))
    return path


@pytest.fixture
def archive(tmp_path):
    path = tmp_path / "wikipedia.tar.bz2"
    with tarfile.open(path, "w:bz2") as tar:
        tar.add(tmp_path, "enwiki", recursive=False)
        for name, text in ("AA", entries(DANUBE, ("Blank", []))), ("AB", entries(ZURICH)):
            part = bz2.compress(text.encode())
            member = tarfile.TarInfo(f"enwiki/{name}/wiki_00.bz2")
            member.size = len(part)
            tar.addfile(member, io.BytesIO(part))
    return path


@pytest.mark.parametrize("query", ["flowing", "VIENNA", 'title:(-Vienna AND "', "NOT vienna^2 ~*[ TO"])
def test_a_query_is_words_and_never_syntax(query):
    assert CORPUS.search(query) == [DANUBE]


@pytest.mark.parametrize("query", ["Zürich", "zurich", "Zu\u0308rich"])
def test_accents_need_not_match(query):
    assert CORPUS.search(query) == [ZURICH]


def test_ties_go_to_the_earliest_paragraph_in_every_thread():
    twins = [Paragraph(f"n{number}", ("same words",)) for number in range(500, 0, -1)]
    best = Paragraph("Same", ("same words",))
    corpus = Corpus.in_memory([*twins, best])
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(corpus.search, ["same words"] * 8)) == [[best, *twins[:4]]] * 8


def test_the_hash_follows_the_content():
    changed = DANUBE._replace(sentences=("The Danube rises in Austria.", *DANUBE.sentences[1:]))
    assert Corpus.in_memory([DANUBE, ZURICH, DANUBE]).content_hash == CORPUS.content_hash
    assert Corpus.in_memory([changed, ZURICH]).content_hash != CORPUS.content_hash
    assert search_tool(CORPUS).fingerprint == CORPUS.content_hash
    assert search_tool(CORPUS, 3).version != search_tool(CORPUS, 5).version


@pytest.mark.parametrize(
    ("query", "result", "failed"),
    [
        ("Vienna", '"Danube"\n[0] The Danube rises in Germany.\n[2] It flows through Vienna.', False),
        ("?!", "No match. Try other keywords.", False),
        ("\ud800", "No match. Try other keywords.", False),
        (1969, "No match. Try other keywords.", False),
        ("word " * 500, "Error: a query is limited to 2000 characters; use a few keywords", True),
    ],
    ids=["match", "no words", "surrogate", "number", "long"],
)
def test_the_tool_answers_any_query(query, result, failed):
    seen = asyncio.run(search_tool(CORPUS).invoke({"query": query}))
    assert (seen.result, seen.failed) == (result, failed)


awkward = st.lists(st.sampled_from(['"', "\\", "\n", "\r", "\u2028", "\0", "[0] ", " ", "a", "&amp;"])).map("".join)


@given(st.lists(st.builds(Paragraph, awkward, st.lists(awkward, max_size=3).map(tuple)), max_size=4))
def test_a_result_reads_back_whatever_its_titles_and_sentences_hold(paragraphs):
    sentences = list(numbered(paragraphs))
    assert retrieved([Observation("search", {}, show(sentences))]) == list(dict.fromkeys(sentences))


def test_sentences_end_at_full_stops_but_not_at_initials():
    sentences = ["J. R. R. Tolkien taught in St. Giles.", 'He said "No!"', "Édith left (in 1.5 h.) at once."]
    assert split_sentences("\n".join(sentences)) == sentences


@given(
    st.lists(st.sampled_from(["Ab", ". ", "? ", "\n", "\n\n", " ", "- ", "x" * 900, "中" * 900, "。", "」"])).map(
        "".join
    )
)
def test_a_document_keeps_every_letter_in_short_paragraphs_with_unique_titles(text):
    paragraphs = list(split_document("a.txt", text))
    bodies = ["".join(paragraph.sentences) for paragraph in paragraphs]
    assert "".join("".join(bodies).split()) == "".join(text.split())
    assert all(0 < len(body) <= MAX_PARAGRAPH_CHARS for body in bodies)
    assert len({paragraph.title for paragraph in paragraphs}) == len(paragraphs)


def test_markdown_keeps_a_heading_without_a_body_and_plain_text_has_no_headings():
    text = "# Guide\n## C#\n~~~\n# note\n~~~\nUse it.\n\nLast\n-----"
    assert list(split_document("a.md", text)) == [
        ("a.md #1: C#", ("Guide", "# note", "Use it.")),
        ("a.md #2: Last", ("Last",)),
    ]
    assert list(split_document("a.txt", "# 1 is best.\n-----")) == [("a.txt #1", ("# 1 is best.", "-----"))]


def test_a_corpus_may_be_compressed_and_have_its_text_under_contents_or_only_a_title(tmp_path):
    lines = b'{"id": "d1", "contents": "It flows."}\n{"title": "Danube", "text": ""}'
    (path := tmp_path / "corpus.jsonl.bz2").write_bytes(bz2.compress(lines))
    assert list(read_paragraphs(path)) == [("d1", ("It flows.",)), ("Danube", ("Danube",))]


def test_a_folder_becomes_paragraphs_titled_by_file_and_heading(tmp_path):
    for name, text in {
        "a.MD": "\ufeff# Setup\r\nInstall it. Then\r\nrun it.\r\n\r\n- one\r\n- two\r\n```\r\n# note\r\n```",
        "deep/b.rst": "=====\nUsage\n=====\n\nCall it.\n\nLimits\n------\nNone.",
        "deep/c.pdf": "Not text.",
        ".git/d.txt": "Hidden.",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    assert list(read_paragraphs(tmp_path)) == [
        ("a.MD #1: Setup", ("Install it.", "Then run it.")),
        ("a.MD #2: Setup", ("- one", "- two")),
        ("a.MD #3: Setup", ("# note",)),
        ("deep/b.rst #1: Usage", ("Call it.",)),
        ("deep/b.rst #2: Limits", ("None.",)),
    ]


def test_the_archive_gives_the_same_corpus_on_disk_as_in_memory(archive, tmp_path):
    counts = []
    summary = build_index(archive, tmp_path / "out", counts.append)
    corpus = open_index(tmp_path / "out")
    assert (counts, summary.paragraphs) == ([1, 2], 2)
    assert corpus.content_hash == summary.content_hash == CORPUS.content_hash
    assert corpus.search("Vienna lake Germany") == CORPUS.search("Vienna lake Germany") == [DANUBE, ZURICH]


def test_a_beir_corpus_is_indexed(data, tmp_path):
    assert build_index(data / "hotpotqa/layouts/beir_corpus_500.jsonl", tmp_path).paragraphs == 500
    assert open_index(tmp_path).search("sundial sculpture")[0].title == "Cadran solaire"


def test_a_source_that_is_cut_short_malformed_or_empty_gives_no_index(archive, source, tmp_path):
    archive.write_bytes(archive.read_bytes()[:-30])
    source.write_text(entries(DANUBE) + '{"title": "No text"}')
    (tmp_path / "empty").mkdir()
    for path, message in [
        (archive, "not a whole Wikipedia archive"),
        (source, "line 2: none of its fields 'title' is named as a text is"),
        (tmp_path / "empty", "holds no text in .txt"),
        (tmp_path / "absent", "does not exist"),
    ]:
        with pytest.raises(InputError, match=message):
            build_index(path, tmp_path / "out")
        with pytest.raises(InputError, match="not a finished index"):
            open_index(tmp_path / "out")


@pytest.mark.long
def test_a_killed_build_is_no_index_and_spares_the_earlier_one(source, tmp_path):
    out = tmp_path / "out"
    die = (
        "import os, sys, pathlib, inherit_mas.retrieval as search;"
        "search.build_index(*map(pathlib.Path, sys.argv[1:]), lambda count: os._exit(9))"
    )
    assert subprocess.run([sys.executable, "-c", die, source, out]).returncode == 9
    with pytest.raises(InputError, match="not a finished index"):
        open_index(out)
    build_index(source, out)
    source.write_text(entries(ZURICH))
    assert subprocess.run([sys.executable, "-c", die, source, out]).returncode == 9
    assert open_index(out).search("Vienna") == [DANUBE]
    (out / "notes.txt").write_text("mine")
    build_index(source, out)
    assert open_index(out).search("Vienna lake") == [ZURICH]
    assert len(list(out.glob("build-*"))) == 1
    assert (out / "notes.txt").read_text() == "mine"


def test_an_unrelated_folder_or_file_is_left_alone(source, tmp_path):
    for out in tmp_path, source:
        with pytest.raises(InputError, match="exists and is not an index"):
            build_index(source, out)
    assert list(tmp_path.iterdir()) == [source]


def test_a_second_build_in_one_folder_is_refused(source, tmp_path):
    def build_again(count):
        with pytest.raises(InputError, match="another process is building"):
            build_index(source, tmp_path / "out")

    assert build_index(source, tmp_path / "out", build_again).paragraphs == 2


@pytest.mark.parametrize("pattern", ["inherit-index.json", "build-*/meta.json", "build-*/*.store"])
def test_a_damaged_index_is_refused(source, tmp_path, pattern):
    build_index(source, tmp_path / "out")
    next((tmp_path / "out").glob(pattern)).write_text("{}")
    with pytest.raises(InputError, match="cannot be used"):
        open_index(tmp_path / "out")
