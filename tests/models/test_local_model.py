import json
import os
import subprocess
import sys
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest
import xxhash

from inherit_mas.core.errors import InputError
from inherit_mas.models.local import serve, weights
from tests.support import EMBEDDED, SMALL_MODEL

# Not xllamacpp: `serve` must be the first to load it, to choose how its threads wait.
pytest.importorskip("gguf")

import gguf
import numpy as np
from huggingface_hub import constants, hf_hub_download
from huggingface_hub.errors import HfHubHTTPError
from tokenizers import Tokenizer, pre_tokenizers

from inherit_mas.models.local import hub

WIDTH = 64
Info = namedtuple("Info", "size")
QUERY = "model.layers.0.self_attn.q_proj.weight"


def checkpoint(**changes):
    """The files of a one-layer model with random weights, and those weights."""
    tokens = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", *sorted(pre_tokenizers.ByteLevel.alphabet()), "ab"]
    shapes = {"model.embed_tokens": (len(tokens), WIDTH), "model.norm": (WIDTH,)}
    for norm in "input", "post_attention":
        shapes[f"model.layers.0.{norm}_layernorm"] = (WIDTH,)
    for part in "self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.up", "mlp.gate", "mlp.down":
        shapes[f"model.layers.0.{part}_proj"] = (WIDTH, WIDTH)
    random = np.random.default_rng(0)
    tensors = {f"{name}.weight": random.uniform(-1, 1, shape).astype("<f4") for name, shape in shapes.items()}
    header, body = {}, b""
    for name, values in tensors.items():
        bfloat16 = values.view("<u2")[..., 1::2].tobytes()
        offsets = [len(body), len(body) + len(bfloat16)]
        header[name] = {"dtype": "BF16", "shape": values.shape, "data_offsets": offsets}
        body += bfloat16
    header = json.dumps(header).encode()
    config = {
        "model_type": "llama",
        "vocab_size": len(tokens),
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    splitters = [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    tokenizer = {
        "pre_tokenizer": json.loads(pre_tokenizers.Sequence(splitters).__getstate__()),
        "added_tokens": [{"id": i, "content": token, "special": True} for i, token in enumerate(tokens[:3])],
        "model": {"vocab": {token: i for i, token in enumerate(tokens)}, "merges": [["a", "b"]]},
    }
    template = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
    files = {
        "config.json": json.dumps(config | changes).encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "tokenizer_config.json": json.dumps({"chat_template": template}).encode(),
        "model.safetensors": len(header).to_bytes(8, "little") + header + body,
    }
    return files, tensors


class FakeHub:
    def __init__(self):
        self.files, self.tensors = checkpoint()
        self.fetched = []

    def download(self, repo, file, local_dir):
        self.fetched.append(file)
        local_dir.mkdir(exist_ok=True)
        (local_dir / file).write_bytes(self.files[file])
        return local_dir / file


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("INHERIT_MAS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def repo(cache, monkeypatch):
    fake = FakeHub()
    monkeypatch.setattr(hub, "list_repo_files", lambda _: list(fake.files))
    monkeypatch.setattr(hub, "hf_hub_download", fake.download)
    monkeypatch.setattr(hub, "get_hf_file_metadata", lambda url: Info(len(fake.files[url.rpartition("/")[2]])))
    return fake


@pytest.fixture
def tiny(repo):
    return weights("local/test/tiny")


def post(server, path, **body):
    headers = {"Authorization": f"Bearer {server.api_key}"}
    return httpx.post(server.url.removesuffix("/v1") + path, json=body, headers=headers, timeout=300)


def chat(server, text, **options):
    options = {"temperature": 0, "max_tokens": 8} | options
    return post(server, "/v1/chat/completions", messages=[{"role": "user", "content": text}], **options)


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)


def test_conversion_keeps_values_and_interleaves_rotary_halves(repo, tiny):
    stored = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(tiny.path).tensors}
    rows = [head + half + row for head in (0, 32) for row in range(16) for half in (0, 16)]
    assert np.allclose(stored["blk.0.attn_q.weight"], repo.tensors[QUERY][rows], atol=0.01)
    assert np.allclose(stored["blk.0.attn_v.weight"], repo.tensors[QUERY.replace("q_", "v_")], atol=0.01)


def test_smollm3_is_converted_to_four_bits_with_a_template_that_holds_no_date(repo, capsys):
    repo.files, _ = checkpoint(model_type="smollm3")
    tokenizer = json.loads(repo.files["tokenizer.json"])
    tokenizer["pre_tokenizer"]["pretokenizers"][0] = {"type": "Split"}
    repo.files |= {"tokenizer.json": json.dumps(tokenizer).encode(), "tokenizer_config.json": b"{}"}
    made = weights("local/test/third")
    kinds = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(made.path).tensors}
    assert (kinds["token_embd.weight"], kinds["blk.0.ffn_up.weight"]) == ("Q8_0", "Q4_0")
    assert "Downloading test/third (0.0 GB), then converting it" in capsys.readouterr().err
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    assert post(serve(made), "/apply-template", messages=messages).json()["prompt"] == (
        "<|im_start|>system\n## Metadata\n\nReasoning Mode: /no_think\n\n## Custom Instructions\n\n"
        "Be brief.<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n"
    )


@pytest.mark.parametrize(("probe", "lack"), [("shutil.disk_usage", "disk"), ("psutil.virtual_memory", "memory")])
def test_too_little_room_is_refused_before_weights_are_fetched(repo, monkeypatch, probe, lack):
    monkeypatch.setattr(probe, lambda *_: SimpleNamespace(free=10, available=10))
    with pytest.raises(InputError, match=f"GB of {lack}"):
        weights("local/test/tiny")
    assert "model.safetensors" not in repo.fetched


def test_the_same_checkpoint_gives_the_same_hash(tiny):
    assert weights("local/test/twin").hash == tiny.hash == xxhash.xxh3_128_hexdigest(tiny.path.read_bytes())


def test_callers_at_once_share_one_download(repo):
    assert len(set(ThreadPoolExecutor().map(weights, ["local/test/tiny"] * 4))) == 1
    assert sorted(repo.fetched) == sorted(repo.files)


def test_known_weights_need_nothing_heavy(tiny):
    done = python(
        "import sys; from inherit_mas.models.local import weights; print(weights('local/test/tiny').hash,"
        "*{'numpy', 'gguf', 'xllamacpp', 'huggingface_hub'} & set(sys.modules))"
    )
    assert done.stdout.split() == [tiny.hash]


def test_a_failed_conversion_is_not_taken_for_a_model(repo, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(gguf.GGUFWriter, "write_tensors_to_file", lambda _: os.write(-1, b""))
        with pytest.raises(InputError, match="Cannot prepare"):
            weights("local/test/tiny")
    assert len(gguf.GGUFReader(weights("local/test/tiny").path).tensors) == len(repo.tensors)


def test_a_changed_file_gets_a_new_hash(cache, tmp_path):
    file = tmp_path / "my model.gguf"
    file.write_bytes(b"GGUF one")
    os.utime(file, (0, 0))
    before = weights(f"local/{file}")
    file.write_bytes(b"GGUF two")
    assert weights(f"local/{file}").hash != before.hash


@pytest.mark.parametrize(("choice", "file"), [("", "m-Q8_0"), (":f16", "m-F16"), (":m-BF16.gguf", "m-BF16")])
def test_a_file_is_chosen_by_name_or_quantization(repo, choice, file):
    repo.files = {f"{n}.gguf": b"GGUF" + n.encode() for n in ("m-Q8_0", "m-F16", "m-BF16", "mmproj-F16")}
    assert weights(f"local/test/many{choice}").path.read_bytes() == b"GGUF" + file.encode()


@pytest.mark.parametrize(
    ("name", "files", "message"),
    [
        ("local/", {}, "no model file"),
        ("local/models/absent.gguf", {}, "no model file"),
        (f"local/{__file__}", {}, "not a GGUF file"),
        ("local/test/empty", {"README.md": b""}, "no single-file GGUF"),
        ("local/test/many:Q2_K", {"a.gguf": b"", "b.gguf": b""}, "one of: a.gguf, b.gguf"),
        ("local/test/other", checkpoint(model_type="qwen2")[0], "SmolLM2 or SmolLM3 kind"),
    ],
    ids=["no name", "no file", "wrong format", "no model", "no such choice", "other architecture"],
)
def test_a_wrong_name_is_refused_before_weights_are_fetched(repo, name, files, message):
    repo.files = files
    with pytest.raises(InputError, match=message):
        weights(name)
    assert "model.safetensors" not in repo.fetched


def test_being_offline_is_one_line(cache, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"^Cannot download .*Check the connection.*$"):
        weights("local")


def test_an_unknown_repository_is_one_line(cache, monkeypatch):
    def refuse(_):
        raise HfHubHTTPError("a\nb", response=httpx.Response(404, request=httpx.Request("GET", "/")))

    monkeypatch.setattr(hub, "list_repo_files", refuse)
    with pytest.raises(InputError, match=r"^Hugging Face did not serve test/absent \(HTTP 404\).*$"):
        weights("local/test/absent")


def test_a_missing_extra_is_named(cache, tmp_path, monkeypatch):
    (tmp_path / "m.gguf").write_bytes(b"GGUF")
    monkeypatch.delitem(sys.modules, hub.__name__)
    for module in "huggingface_hub", "xllamacpp":
        monkeypatch.setitem(sys.modules, module, None)
    for name in "local", f"local/{tmp_path}/m.gguf":
        with pytest.raises(InputError, match="`local` extra"):
            serve(weights(name))


@pytest.mark.parametrize(("threads", "message"), [("1", "Cannot load"), ("0", "THREADS"), ("two", "THREADS")])
def test_a_server_that_cannot_start_says_why(tiny, tmp_path, monkeypatch, threads, message):
    (tmp_path / "cut.gguf").write_bytes(tiny.path.read_bytes()[:-5000])
    monkeypatch.setenv("INHERIT_MAS_THREADS", threads)
    with pytest.raises(InputError, match=message):
        serve(weights(f"local/{tmp_path}/cut.gguf"))


def test_one_server_answers_only_with_its_key(tiny):
    (server,) = set(ThreadPoolExecutor().map(serve, [tiny] * 4))
    assert server.url.startswith("http://127.0.0.1:")
    assert chat(server, "Hello", grammar='root ::= "yes"').json()["choices"][0]["message"]["content"] == "yes"
    assert httpx.post(f"{server.url}/chat/completions", json={}).status_code == 401


def test_a_prompt_past_the_context_is_an_error(tiny):
    error = chat(serve(tiny), "x " * 5000).json()["error"]
    assert (error["code"], error["type"], error["n_ctx"]) == (400, "exceed_context_size_error", 8192)


@pytest.mark.long
def test_ctrl_c_during_generation_ends_the_process_silently_with_its_status(tiny):
    done = python("""
import signal, sys, httpx
from collections import namedtuple
from types import SimpleNamespace
from concurrent.futures import ThreadPoolExecutor
from inherit_mas.models.local import serve
from inherit_mas.models.local import weights

server = ThreadPoolExecutor().submit(serve, weights("local/test/tiny")).result()
client = httpx.Client(base_url=server.url, headers={"Authorization": f"Bearer {server.api_key}"})
body = {"prompt": "x", "stream": True, "grammar": 'root ::= "x"{1000} root'}
lines = client.send(client.build_request("POST", "/completions", json=body), stream=True).iter_lines()
assert '"text":"x"' in next(lines)
try:
    signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    sys.exit(130)
""")
    assert (done.returncode, done.stdout, done.stderr) == (130, "", "")


@pytest.mark.slow
@EMBEDDED
def test_the_small_model_answers_sensibly():
    reply = chat(serve(weights(SMALL_MODEL)), "What is the capital of France?", max_tokens=20)
    assert "Paris" in reply.json()["choices"][0]["message"]["content"]


@pytest.mark.slow
@EMBEDDED
def test_the_small_model_splits_text_as_its_own_tokenizer_does():
    reference = Tokenizer.from_file(hf_hub_download("HuggingFaceTB/SmolLM2-360M-Instruct", "tokenizer.json"))
    server = serve(weights(SMALL_MODEL))
    for text in ("It's 1,234.5 km", "Zürich 東京 🙂", '{\n\t"a":  [1]\r\n}  ', "<|im_start|>user\nHi<|im_end|>"):
        assert post(server, "/tokenize", content=text).json()["tokens"] == reference.encode(text).ids


@pytest.mark.slow
@EMBEDDED
def test_a_reply_does_not_depend_on_earlier_requests():
    server = serve(weights(SMALL_MODEL))
    facts = "The Danube flows through Vienna, Bratislava, Budapest and Belgrade. " * 5
    question = facts + "Describe the river."
    replies = []
    for earlier in "Name a colour.", question, facts + "Which comes first?":
        chat(server, earlier)
        replies.append(chat(server, question, logprobs=True, top_logprobs=1).json()["choices"][0]["logprobs"])
    assert replies[0]["content"]
    assert replies[0] == replies[1] == replies[2]
