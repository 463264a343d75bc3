from inherit_mas.benchmarks.gsm8k import DOWNLOADS
from inherit_mas.data import read_table


def test_a_cell_may_hold_a_million_characters(tmp_path):
    text = "word, " * 166_667
    (path := tmp_path / "tasks.csv").write_text(f'id,task\n1,"{text}"\n2,short\n')
    assert [row["task"] for row in read_table(path, ["task"])] == [text, "short"]


def test_another_file_does_not_pass_for_gsm8k(tmp_path):
    (path := tmp_path / "test.jsonl").write_text('{"question": "1 + 1?", "answer": "2"}\n')
    assert ["its sha256 is" in download.flaw(path) for download in DOWNLOADS["gsm8k"]] == [True, True]
