"""Turns a safetensors checkpoint of a SmolLM model into a quantized GGUF file, without torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from inherit_mas.core.errors import InputError

SETTINGS_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
Q4_0, Q8_0 = gguf.GGMLQuantizationType.Q4_0, gguf.GGMLQuantizationType.Q8_0

# SmolLM3's own template holds today's date, which would change the replies under one key, and thinks by default.
_SMOLLM3_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.role == 'system' %}## Metadata\n\nReasoning Mode: /no_think\n\n## Custom Instructions\n\n"
    "{% elif m.role == 'assistant' %}<think>\n\n</think>\n{% endif %}{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n<think>\\n\\n</think>\\n' }}{% endif %}"
)


@dataclass(frozen=True)
class Family:
    """How one kind of model is converted."""

    architecture: gguf.MODEL_ARCH
    splitters: tuple[str, ...]
    """The steps of its pre-tokenizer, by which it is recognised."""
    pre_tokenizer: str
    """llama.cpp's name for its way of splitting text."""
    quantization: gguf.GGMLQuantizationType
    chat_template: str | None = None
    """A template that replaces the model's own."""


_FAMILIES = {
    "llama": Family(gguf.MODEL_ARCH.LLAMA, ("Digits", "ByteLevel"), "smollm", Q8_0),
    "smollm3": Family(gguf.MODEL_ARCH.SMOLLM3, ("Split", "ByteLevel"), "smaug-bpe", Q4_0, _SMOLLM3_TEMPLATE),
}


@dataclass(frozen=True)
class Checkpoint:
    """The settings files of a model that can be converted."""

    family: Family
    config: dict[str, Any]
    tokenizer: dict[str, Any]
    chat_template: str

    @classmethod
    def read(cls, name: str, *settings_files: Path) -> Self:
        config, tokenizer, chat = (json.loads(file.read_bytes()) for file in settings_files)
        family = _FAMILIES.get(config.get("model_type"))
        splitters = tuple(step["type"] for step in (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", ()))
        template = (family and family.chat_template) or chat.get("chat_template")
        if not family or config.get("rope_scaling") or splitters != family.splitters or not template:
            raise InputError(
                f"{name} is not a chat model of the SmolLM2 or SmolLM3 kind, the only kinds that can be converted. "
                "Name a GGUF file, or a repository that holds one."
            )
        return cls(family, config, tokenizer, template)

    @property
    def converted_share(self) -> float:
        """About how large the GGUF file is beside 16-bit weights."""
        block, size = gguf.GGML_QUANT_SIZES[self.family.quantization]
        return 1.1 * size / block / 2

    def convert(self, tensor_files: list[Path], target: Path) -> None:
        writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[self.family.architecture])
        self._add_shape(writer)
        self._add_tokenizer(writer)
        tensors = [named for file in tensor_files for named in SafetensorsLocal(file).tensors.items()]
        for source, tensor in track(tensors, "Converting", console=Console(stderr=True), transient=True):
            self._add_tensor(writer, source, _floats(tensor))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    def _add_shape(self, writer: gguf.GGUFWriter) -> None:
        config = self.config
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{self.family.quantization.name}"])
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(config["num_attention_heads"])
        writer.add_head_count_kv(config["num_key_value_heads"])
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        writer.add_rope_freq_base((config.get("rope_parameters") or config)["rope_theta"])

    def _add_tokenizer(self, writer: gguf.GGUFWriter) -> None:
        model, added = self.tokenizer["model"], self.tokenizer["added_tokens"]
        ids = model["vocab"] | {token["content"]: token["id"] for token in added}
        tokens = {index: token for token, index in ids.items()}
        kinds = {
            token["id"]: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED for token in added
        }
        indexes = range(self.config["vocab_size"])
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(self.family.pre_tokenizer)
        writer.add_token_list([tokens.get(index, f"[PAD{index}]") for index in indexes])
        writer.add_token_types([kinds.get(index, gguf.TokenType.NORMAL) for index in indexes])
        writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in model["merges"]])
        writer.add_bos_token_id(self.config["bos_token_id"])
        writer.add_eos_token_id(self.config["eos_token_id"])
        writer.add_add_bos_token(False)
        writer.add_chat_template(self.chat_template)

    def _add_tensor(self, writer: gguf.GGUFWriter, source: str, values: NDArray[np.float32]) -> None:
        names = gguf.get_tensor_name_map(self.family.architecture, self.config["num_hidden_layers"])
        if (name := names.get_name(source, try_suffixes=(".weight", ".bias"))) is None:
            raise InputError(f"The checkpoint holds {source}, which is no part of a SmolLM model.")
        heads = {"q_proj": self.config["num_attention_heads"], "k_proj": self.config["num_key_value_heads"]}
        if count := heads.get(source.split(".")[-2]):
            # llama.cpp rotates neighbouring rows of a head, where the checkpoint pairs its two halves.
            values = values.reshape(count, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)
        if values.ndim == 1:
            writer.add_tensor(name, values)
        else:
            # The embeddings also give the output's probabilities, where rounding does the most harm.
            kind = Q8_0 if name.startswith("token_embd") else self.family.quantization
            writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)


def _floats(tensor: LocalTensor) -> NDArray[np.float32]:
    """Read a tensor as 32-bit floats. gguf does it, because numpy cannot read bfloat16."""
    raw = np.array(tensor.mmap_bytes()).reshape(*tensor.shape[:-1], -1)
    return gguf.dequantize(raw, gguf.GGMLQuantizationType[tensor.dtype])
