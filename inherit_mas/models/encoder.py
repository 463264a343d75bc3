"""The frozen sentence encoder, all-MiniLM-L6-v2."""

import os
from functools import cache
from pathlib import Path

# ONNX Runtime reports to its maker unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
import xxhash
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

from inherit_mas.core.errors import InputError, explain
from inherit_mas.core.text import well_formed
from inherit_mas.models.hub import hub_errors
from inherit_mas.models.local.cache import models_folder

REPO, REVISION = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
"""The ONNX export of sentence-transformers/all-MiniLM-L6-v2."""
FILES = ("onnx/model.onnx", "tokenizer.json")
VARIABLE = "INHERIT_MAS_ENCODER"
MAX_TOKENS = 256
"""The most tokens of a text that are read, as in the model's own sentence_bert_config.json."""
_MAX_CHARS = 32 * MAX_TOKENS

Vector = NDArray[np.float32]


class Encoder:
    """Turns text into a vector, from any thread. Its files are in INHERIT_MAS_ENCODER, or else come from the hub."""

    def __init__(self) -> None:
        folder = os.environ.get(VARIABLE)
        model, tokenizer = _find(Path(folder).expanduser()) if folder else _download()
        self.name = Path(folder).name if folder else REPO
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # one short text gains little from more, and sums keep their order
        try:
            self.hash = xxhash.xxh3_128_hexdigest(model.read_bytes() + tokenizer.read_bytes())
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
            self._tokenizer = Tokenizer.from_file(str(tokenizer))
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(MAX_TOKENS)
            self.width = len(self("A trial."))
        except Exception as error:  # neither library has an error class of its own
            why = explain(error).splitlines()[0]
            raise InputError(f"{tokenizer.parent} holds no usable sentence encoder ({why}); fetch it again") from error

    def __call__(self, text: str) -> Vector:
        """The mean of the tokens' vectors, at length 1."""
        tokens = self._tokenizer.encode(well_formed(text[:_MAX_CHARS]))
        known = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        inputs = {wanted.name: np.array([known[wanted.name]], np.int64) for wanted in self._session.get_inputs()}
        mean: Vector = self._session.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    def role(self, name: str, description: str) -> Vector:
        return self(f"{name}: {description}")


def shared_encoder() -> Encoder:
    """The encoder, loaded once in a process."""
    return _loaded(os.environ.get(VARIABLE))


@cache
def _loaded(_folder: str | None) -> Encoder:
    return Encoder()


def _find(folder: Path) -> list[Path]:
    if missing := [file for file in FILES if not (folder / file).is_file()]:
        raise InputError(f"{VARIABLE} names {folder}, which has no {missing[0]}; lay it out like {REPO}")
    return [folder / file for file in FILES]


def _download() -> list[Path]:
    """Fetch the encoder's files. A pinned revision that is already here is found without a request."""
    with hub_errors(REPO, f"set {VARIABLE} to a folder that holds {' and '.join(FILES)}"):
        return [Path(hf_hub_download(REPO, file, revision=REVISION, cache_dir=models_folder())) for file in FILES]
