"""A designer as one safetensors file. It holds numbers and JSON, so opening one runs no code."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self
from uuid import uuid4

import jax
import numpy as np
import orjson
import xxhash
from pydantic import BaseModel, Field
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from inherit_mas.core.errors import InputError, explain
from inherit_mas.core.hashing import hash_text
from inherit_mas.data.files import reading
from inherit_mas.extensions.designer.network import Network
from inherit_mas.extensions.designer.topology import Bounds
from inherit_mas.models.encoder import Encoder

FORMAT = 1
MAX_BYTES = 64 * 2**20
_KEY = "inherit-mas designer"


class Card(BaseModel, frozen=True):
    """The metadata in a designer's file: its encoder, its bounds and the tasks that it learned from."""

    format: int = FORMAT
    encoder: str
    encoder_hash: str
    width: Annotated[int, Field(ge=1, le=2**14)]
    bounds: Bounds
    tasks: tuple[str, ...]
    """Marks of the tasks that it learned from."""

    @classmethod
    def of(cls, encoder: Encoder, bounds: Bounds, tasks: Sequence[str]) -> Self:
        marks = tuple(sorted(set(map(mark, tasks))))
        return cls(encoder=encoder.name, encoder_hash=encoder.hash, width=encoder.width, bounds=bounds, tasks=marks)


class Trained(NamedTuple):
    """A trained network with its metadata, which is all that a designer's file holds."""

    card: Card
    network: Network


def mark(task: str) -> str:
    return hash_text(task)[:16]


def write(trained: Trained, path: Path) -> None:
    """Save a designer, whole or not at all."""
    tensors = {name: np.asarray(tensor) for name, tensor in _named(trained.network).items()}
    partial = path.with_name(f".{uuid4().hex[:8]}.partial")
    try:
        partial.write_bytes(save(tensors, {_KEY: trained.card.model_dump_json()}))
        partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def read(path: Path) -> tuple[Trained, str]:
    """The designer in a file, and the file's hash. Raises `InputError`."""
    with reading(path):
        try:
            if path.stat().st_size > MAX_BYTES:
                raise ValueError(f"it has more than {MAX_BYTES:,} bytes")
            digest = xxhash.xxh3_128_hexdigest(path.read_bytes())
            with safe_open(path, "numpy") as file:
                card = _card(path, file.metadata() or {})
                return Trained(card, _network(file, card.width)), digest
        except (SafetensorError, ValueError) as error:
            raise InputError(
                f"{path} is not a whole designer ({explain(error)}); `inherit-mas designer train` writes one"
            ) from None


def _card(path: Path, metadata: dict[str, str]) -> Card:
    if _KEY not in metadata:
        raise ValueError("it holds some other model")
    match fields := orjson.loads(metadata[_KEY]):
        case {"format": int(version)} if version != FORMAT:
            raise InputError(f"{path} has designer format {version}, and this version reads {FORMAT}: train it again")
    return Card.model_validate(fields)


def _network(file: Any, width: int) -> Network:
    blank = jax.eval_shape(lambda: Network(width, jax.random.key(0)))
    tensors = []
    for name, wanted in _named(blank).items():
        found = file.get_slice(name)
        if (found.get_dtype(), tuple(found.get_shape())) != ("F32", wanted.shape):
            raise ValueError(f"{name} has the wrong shape or type")
        if not np.isfinite(tensor := file.get_tensor(name)).all():
            raise ValueError(f"{name} holds values that are not numbers")
        tensors.append(jax.device_put(tensor))
    network: Network = jax.tree.unflatten(jax.tree.structure(blank), tensors)
    return network


def _named(network: Network) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(network)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}
