"""Where HotpotQA's files come from, and where they are looked for."""

from collections.abc import Sequence
from pathlib import Path

from inherit_mas.core.errors import InputError
from inherit_mas.data import Download, data_folder, read_lines

GET = "inherit-mas data get hotpotqa"
PAPER_IDS = "paper_300_ids.txt"

_HUB = "https://huggingface.co/datasets/hotpotqa/hotpot_qa/resolve/1908d6afbbead072334abe2965f91bd2709910ab"
_DEV = ["distractor/validation-00000-of-00001.parquet"]
_TRAIN = ["distractor/train-00000-of-00002.parquet", "distractor/train-00001-of-00002.parquet"]
_WIKIPEDIA = "enwiki-20171001-pages-meta-current-withlinks-abstracts.tar.bz2"

DOWNLOADS: dict[str, Sequence[Download]] = {
    "hotpotqa": [Download(f"{_HUB}/{name}", f"hotpotqa/{name}") for name in _DEV + _TRAIN],
    "wikipedia": [
        Download(
            f"https://nlp.stanford.edu/projects/hotpotqa/{_WIKIPEDIA}",
            f"wikipedia/{_WIKIPEDIA}",
            md5="01edf64cd120ecc03a2745352779514c",
            size=1_553_565_403,
        )
    ],
}

_DEV_CHOICES = (["dev_distractor.json"], ["hotpot_dev_distractor_v1.json"], _DEV)
_TRAIN_CHOICES = (["hotpot_train_v1.1.json"], _TRAIN)


def find_questions(data: Path | None, *, train: bool) -> list[Path]:
    """The file named, or the files of a split in the folder named or in the data folder."""
    if data and not data.is_dir():
        if not data.exists():
            raise InputError(f"{data} does not exist; name another file, or run: {GET}")
        return [data]
    root = data or data_folder()
    for folder in root / "hotpotqa", root:
        for names in _TRAIN_CHOICES if train else _DEV_CHOICES:
            if all((folder / name).is_file() for name in names):
                return [folder / name for name in names]
    split = "train questions, which the paper's 300 come from," if train else "dev questions"
    raise InputError(f"HotpotQA's {split} are not in {root}; name a file with --data, or run: {GET}")


def read_paper_ids(questions: Path) -> list[str]:
    """The ids of the paper's questions, from beside the file of questions or from the data folder."""
    beside = questions.parent.parent if questions.parent.name == "distractor" else questions.parent
    usual = data_folder() / "hotpotqa" / PAPER_IDS
    for path in beside / PAPER_IDS, beside / "hotpotqa" / PAPER_IDS, usual:
        if path.is_file():
            if ids := list(dict.fromkeys(line for _, line in read_lines(path))):
                return ids
            raise InputError(f"{path} is empty; it should hold one question id a line")
    raise InputError(
        "--tasks paper needs the ids of the paper's 300 questions, which its authors publish in the GitHub "
        f"repository CrazyMint/Inherit-MAS; save them, one a line, as {usual}"
    )
