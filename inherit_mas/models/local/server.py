"""llama.cpp's OpenAI-compatible server, running inside this process on loopback."""

import atexit
import ctypes
import os
import secrets
import sys
import threading
from dataclasses import dataclass, field

from inherit_mas.core.errors import InputError, missing_extra
from inherit_mas.models.local.cache import Weights
from inherit_mas.models.local.room import require_memory

CONTEXT_TOKENS = 8192


@dataclass(frozen=True)
class Server:
    """Where a running embedded model listens."""

    url: str
    api_key: str = field(repr=False)


_running: dict[str, Server] = {}
_starting = threading.Lock()


def serve(weights: Weights) -> Server:
    """The server for these weights, started at the first call and kept until the process ends."""
    with _starting:
        if weights.hash not in _running:
            _running[weights.hash] = _start(weights)
        return _running[weights.hash]


def _start(weights: Weights) -> Server:
    # Read when the library loads. Spinning threads all but stop generation once a core is busy.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    try:
        import xllamacpp  # type: ignore[import-untyped]
    except ModuleNotFoundError as error:
        raise missing_extra("local", "The embedded model") from error

    require_memory(weights.path.name, weights.path.stat().st_size)
    api_key = secrets.token_urlsafe()
    params = xllamacpp.CommonParams()
    params.model.path = str(weights.path)
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [api_key]
    params.ui = False
    params.verbosity = -1
    params.n_parallel = slots()
    params.n_ctx = CONTEXT_TOKENS * slots()
    params.ctx_shift = False
    # Shared prompt prefixes are computed once. Only with 8-bit keys and values does the CPU do the same
    # arithmetic for a lone token as for a batch, so that earlier requests cannot change a reply.
    params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_ENABLED
    params.cache_type_k = params.cache_type_v = xllamacpp.ggml_type.GGML_TYPE_Q8_0
    params.cache_ram_mib = 1024 * slots()
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
    try:
        native = xllamacpp.Server(params)
    except RuntimeError as error:
        raise InputError(
            f"Cannot load {weights.path}. It is damaged, too large for memory, or of a kind llama.cpp lacks."
        ) from error
    # Never collected: its destructor would hold up the exit until the reply in hand is finished.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(native))
    atexit.register(_skip_native_teardown)
    return Server(f"{native.listening_address}/v1", api_key)


def _skip_native_teardown() -> None:
    """Have the process exit before C++ frees its globals, which would crash a thread that is still generating.

    glibc calls an `on_exit` handler with the exit status, after Python has finished its own cleaning up.
    """
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.on_exit(libc._exit, None)


def slots() -> int:
    """How many requests the server works on at once."""
    return _count("INHERIT_MAS_SLOTS", 32) or 1


def _threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return _count("INHERIT_MAS_THREADS", 512) or cores


def _count(variable: str, most: int) -> int | None:
    chosen = os.environ.get(variable, "").strip()
    if chosen and not (chosen.isdecimal() and 1 <= int(chosen) <= most):
        raise InputError(f"{variable} is {chosen!r}. Set it to a whole number from 1 to {most}.")
    return int(chosen) if chosen else None
