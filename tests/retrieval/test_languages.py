import pytest
from hypothesis import given
from hypothesis import strategies as st
from tantivy import Tokenizer

from inherit_mas.core.errors import InputError
from inherit_mas.retrieval import Corpus, Paragraph, bm25, build_index, index, open_index, search_tool
from inherit_mas.retrieval.prose import split_document
from inherit_mas.retrieval.sentences import split_sentences

FOUND_BY = {
    "全职员工每年享有二十五天带薪年假。": ["年假", "员工有几天年假"],
    "我的猫喜欢用iPhone看视频。": ["猫", "iphone"],
    "東京への出張では新幹線のグリーン車を使えません。": ["新幹線", "グリーン", "ｸﾞﾘｰﾝ"],
    "请联系\u2f08\u2f12资源部。": ["人力"],
    "서울에서 책을 샀습니다.": ["서울", "책"],
    "พนักงานชอบกินข้าวทุกปี": ["ข้าว", "พนักงาน", "ปี"],
    "ผู้อ่านข่าวมาสาย": ["ข่าว"],
    "ខ្ញុំរស់នៅភ្នំពេញ": ["ភ្នំពេញ"],
    "कर्मचारी छुट्टी पर हैं।": ["छुट्टी"],
    "Η Αθήνα έχει πολλούς δρόμους.": ["ΑΘΗΝΑ", "δρομουσ"],  # noqa: RUF001
    "Новогодняя ёлка": ["елка"],
    "ذَهَبَ أَحْمَدُ": ["احمد"],
    "שָׁלוֹם עֲלֵיכֶם": ["שלום"],
    "Việt, Łódź, İzmir, Straße, Ọ̀yọ́": ["viet", "lodz", "izmir", "STRASSE", "oyo"],
    "Acme™ o\ufb03ce reim\xadbursement": ["acme", "office", "reimbursement"],
}
CORPUS = Corpus.in_memory(Paragraph("", (text,)) for text in FOUND_BY)


@pytest.mark.parametrize(("text", "query"), [(text, query) for text in FOUND_BY for query in FOUND_BY[text]])
def test_a_word_is_found_inside_a_sentence_and_without_its_accents(text, query):
    assert CORPUS.search(query, 1) == [("", (text,))]


@pytest.mark.parametrize("query", ["熊", "クーラー", "โรงแรม", "。"])
def test_sharing_a_letter_is_no_match(query):
    assert CORPUS.search(query) == []


@given(st.lists(st.text(st.characters(codec="ascii")) | st.sampled_from(["Flowing", "x" * 63, "_"])).map("".join))
def test_ascii_has_the_words_that_it_had_in_the_first_format(text):
    assert bm25.stems(text, 2) == bm25.stems(text, 1) == bm25.stems(f"{text}\u2014", 2)


@pytest.mark.parametrize(
    "sentences",
    [
        ["你好。", "申请须提前提交\uff01", "他说\uff1a“可以吗\uff1f”", "真的?!", "价格是3.5元。"],
        ["部長は「提出してください。」と言った。", "上限は１２．５万円です．", "「はい。」", "以上"],  # noqa: RUF001
        ["ดร. สมชาย ใจดี มีสิทธิลาพักร้อนปีละ 25 วัน และลาป่วยได้ตามจริง ", "พนักงานต้องยื่นคำขอล่วงหน้า"],
        ["वह घर गया। ", "फिर सो गया।"],
        ["هل وصلت؟ ", "نعم."],
        ["Ya llegó. ", "¿Dónde está?"],
    ],
)
def test_sentences_end_as_their_script_ends_them(sentences):
    assert split_sentences("".join(sentences)) == [sentence.strip() for sentence in sentences]


def test_a_wrapped_line_does_not_break_an_unspaced_word_and_a_short_one_stands_apart():
    text = "第一章 总则\n全职员工每年享有二十五天的带薪年\n假。兼职员工的假期按工作时间比例\n计算。"
    ((_, sentences),) = split_document("a.txt", text)
    assert sentences == ("第一章 总则", "全职员工每年享有二十五天的带薪年假。", "兼职员工的假期按工作时间比例计算。")


def test_an_index_of_the_first_format_searches_as_it_did_and_shares_no_key_with_a_new_one(tmp_path, capsys):
    (source := tmp_path / "a.txt").write_text("Η Αθήνα, 带薪年假", "utf-8")  # noqa: RUF001
    with pytest.MonkeyPatch.context() as first:
        analyzer = bm25._analyzer(Tokenizer.simple())
        first.setattr(bm25, "_analyzer", lambda _: analyzer)
        first.setattr(bm25, "words", str)
        first.setattr(index, "FORMAT", 1)
        build_index(source, tmp_path / "out")
    old = open_index(tmp_path / "out")
    assert "rebuild it with: inherit-mas index" in capsys.readouterr().err
    assert old.search("Αθήνα") and old.search("带薪年假") and not old.search("年假")
    build_index(source, tmp_path / "out")
    new = open_index(tmp_path / "out")
    assert new.search("年假") and not capsys.readouterr().err
    assert old.content_hash == new.content_hash
    assert (search_tool(old).version, search_tool(new).version) == ("1-top5", "2-top5")


def test_an_index_of_a_later_format_is_refused(tmp_path):
    (source := tmp_path / "a.txt").write_text("Text.")
    with pytest.MonkeyPatch.context() as later:
        later.setattr(index, "FORMAT", index.FORMAT + 1)
        build_index(source, tmp_path / "out")
    with pytest.raises(InputError, match="Rebuild it with: inherit-mas index"):
        open_index(tmp_path / "out")
