"""Turn a safetensors checkpoint of the SmolLM2 kind into a Q8_0 GGUF file, without torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import gguf
import numpy as np
import safetensors
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track

from inherit_mas.core.errors import InputError

SETTINGS_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
Q8_0 = gguf.GGMLQuantizationType.Q8_0

# llama.cpp knows ways of splitting text by name only. This is the one it calls `smollm`.
_SPLITTERS = [
    {"type": "Digits", "individual_digits": True},
    {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True},
]


@dataclass(frozen=True)
class Checkpoint:
    config: dict[str, Any]
    tokenizer: dict[str, Any]
    chat: dict[str, Any]

    @classmethod
    def read(cls, name: str, *settings_files: Path) -> Self:
        config, tokenizer, chat = (json.loads(file.read_bytes()) for file in settings_files)
        if not (
            config.get("model_type") == "llama"
            and not config.get("rope_scaling")
            and (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers") == _SPLITTERS
            and chat.get("chat_template")
        ):
            raise InputError(
                f"{name} is not a chat model of the SmolLM2 kind, the only kind that can be converted. "
                "Name a GGUF file, or a repository that holds one."
            )
        return cls(config, tokenizer, chat)

    def convert(self, tensor_files: list[Path], target: Path) -> None:
        writer = gguf.GGUFWriter(target, "llama")
        self._add_shape(writer)
        self._add_tokenizer(writer)
        for file in tensor_files:
            self._add_tensors(writer, file)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    def _add_shape(self, writer: gguf.GGUFWriter) -> None:
        config = self.config
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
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
        writer.add_tokenizer_pre("smollm")
        writer.add_token_list([tokens.get(index, f"[PAD{index}]") for index in indexes])
        writer.add_token_types([kinds.get(index, gguf.TokenType.NORMAL) for index in indexes])
        writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in model["merges"]])
        writer.add_bos_token_id(self.config["bos_token_id"])
        writer.add_eos_token_id(self.config["eos_token_id"])
        writer.add_add_bos_token(False)
        writer.add_chat_template(self.chat["chat_template"])

    def _add_tensors(self, writer: gguf.GGUFWriter, file: Path) -> None:
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, self.config["num_hidden_layers"])
        heads = {"q_proj": self.config["num_attention_heads"], "k_proj": self.config["num_key_value_heads"]}
        # The library's order is random, and the same checkpoint must always give the same hash.
        tensors = sorted(safetensors.deserialize(file.read_bytes()))  # type: ignore[no-untyped-call]
        for source, tensor in track(tensors, "Converting", console=Console(stderr=True), transient=True):
            name = names.get_name(source, try_suffixes=(".weight", ".bias"))
            if name is None:
                raise InputError(f"{file.name} holds {source}, which is no part of a SmolLM2 model.")
            values = _floats(tensor)
            if count := heads.get(source.split(".")[-2]):
                # llama.cpp rotates neighbouring rows of a head, where the checkpoint pairs its two halves.
                values = values.reshape(count, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)
            if values.ndim == 1:
                writer.add_tensor(name, values)
            else:
                writer.add_tensor(name, gguf.quantize(values, Q8_0), raw_dtype=Q8_0)


def _floats(tensor: dict[str, Any]) -> NDArray[np.float32]:
    """numpy cannot read bfloat16, but gguf can."""
    raw = np.frombuffer(tensor["data"], np.uint8).reshape(*tensor["shape"][:-1], -1)
    return gguf.dequantize(raw, gguf.GGMLQuantizationType[tensor["dtype"]])
