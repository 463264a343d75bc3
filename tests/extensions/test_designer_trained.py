"""The real encoder and network. One training on the synthetic store serves every test of a trained designer."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inherit_mas.core.errors import InputError
from inherit_mas.core.workflow.graph import MAX_NODES, Grammar
from inherit_mas.core.workflow.roles import ROLES
from inherit_mas.extensions.designer import load_designer
from tests.extensions.test_designer import grammars
from tests.scripted import MODEL

pytestmark = pytest.mark.slow

KEY = "inherit-mas designer"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("designer")


@pytest.fixture(scope="module")
def figures(folder):
    from experiments.designer_quality import measure

    return measure(folder)[0]


@pytest.fixture(scope="module")
def trained(figures, folder):
    return folder / "designer.safetensors"


@pytest.fixture(scope="module")
def encoder():
    from inherit_mas.models.encoder import Encoder

    return Encoder()


@pytest.fixture
def brief_training(monkeypatch):
    from inherit_mas.extensions.designer.training import Stage, Training

    monkeypatch.setattr(Training, "schedule", (Stage(5, 2e-3), Stage(5, 1e-3)))


def test_the_encoder_gives_the_vectors_of_the_makers_weights(encoder):
    """These come from sentence-transformers' own safetensors, through a separate BERT in 64-bit NumPy."""
    assert encoder("This is an example sentence")[:3] == pytest.approx([0.0676569, 0.0634959, 0.0487131], abs=1e-5)
    too_long = "Janet\N{RIGHT SINGLE QUOTATION MARK}s ducks lay 16 eggs. " * 60
    assert encoder(too_long)[:3] == pytest.approx([0.1209228, 0.0047444, 0.0096930], abs=1e-5)


def test_it_picks_the_right_team_for_unseen_wordings_and_cannot_without_the_task(figures):
    assert figures["workflows learned from"] == 120
    for way in "right, likeliest", "right, sampled":
        assert figures["after stage two"][way] >= 0.9
        assert figures["without the task embedding"][way] <= 0.6
    assert figures["valid"] == 1


def test_the_second_stage_gives_leaner_teams(figures):
    first, second = figures["after stage one"], figures["after stage two"]
    assert second["nodes, sampled"] < first["nodes, sampled"] - 0.5
    assert second["edges, sampled"] < first["edges, sampled"] - 2


def test_a_role_added_after_training_is_chosen_by_its_description(figures):
    like, poet, beside = figures["new role chosen"].values()
    assert like > poet + 0.15
    assert beside > 0


def test_any_weights_give_a_valid_workflow_within_the_bounds():
    import jax
    import numpy as np

    from inherit_mas.extensions.designer.designer import decode
    from inherit_mas.extensions.designer.network import Network
    from inherit_mas.extensions.designer.topology import Bounds

    blank, sizes = Network(4, jax.random.key(0)), st.integers(1, MAX_NODES)

    @given(grammars, sizes, sizes, st.booleans(), st.sampled_from([0, 0.1, 3, 1e30]), st.integers(0, 10**6))
    def check(grammar, one, other, parallel, scale, seed):
        random = np.random.default_rng(seed)
        network = jax.tree.map(lambda weight: scale * random.standard_normal(weight.shape, np.float32), blank)
        bounds = Bounds(smallest=min(one, other), largest=max(one, other), parallel=parallel)
        task, *roles = random.standard_normal((len(grammar.roles) + 1, 4), np.float32)
        pool = {role.name: vector for role, vector in zip(grammar.roles, roles, strict=True)}
        for sampler in None, random:
            team = decode(network, bounds, task, pool, sampler)
            assert grammar.problem(team.workflow(grammar)) is None
            assert bounds.smallest <= len(team.roles) <= bounds.largest
            assert parallel or team.starters == 1 or len(team.roles) > 5  # a larger team may have lost edges

    check()


def test_a_design_depends_only_on_its_arguments(trained):
    cases = [(text, Grammar(ROLES, ["search"]), seed) for text in ("", "\ud800", "a " * 10**6) for seed in (None, 0, 1)]
    cases += [("Add 2 and 3.", Grammar(ROLES, []), seed) for seed in range(20)]
    first, second = load_designer(trained), load_designer(trained)
    with ThreadPoolExecutor(4) as threads:
        designs = list(threads.map(lambda case: first.design(*case), cases))
    assert designs == [second.design(*case) for case in reversed(cases)][::-1]
    assert len(set(designs[-20:])) > 1


def test_collect_train_and_run_with_no_meta_call(cli, server, brief_training):
    problems = [{"question": f"What is {number} times 0?", "answer": "#### 0"} for number in range(9)]
    Path("sums.json").write_text(json.dumps(problems))
    server.script = lambda asked: {"working": "", "answer": "0"} if asked.schema and asked.kind == "worker" else None
    train = "designer", "train", "gsm8k", "--data", "sums.json", "--out", "d.safetensors"
    collect = *train, "--collect", "--model", MODEL, "--api-base", server.url

    assert "at most 8" in cli(*collect, "--limit", 2, status=2).err
    assert not server.requests
    refused = cli(*collect, "--limit", 5, status=2).err
    assert f"needs 20 successful workflows, and inherit.duckdb has {len(cli.sql('FROM candidates'))} " in refused
    summary = cli(*collect, "--limit", 8, "--json").json
    assert (summary["tasks"], summary["stages"]["dense"]["workflows"]) == ({"gsm8k": 8}, 8)
    assert cli.sql("SELECT sum(spent_tokens) AS spent FROM savings") == [{"spent": server.tokens}]
    written = Path("d.safetensors").read_bytes()
    assert "run gsm8k --designer d.safetensors" in cli("designer", "train", "--out", "d.safetensors").out
    assert Path("d.safetensors").read_bytes() == written

    flags = "--data", "sums.json", "--designer", "d.safetensors", "--candidates", 1
    run = cli.run(*flags, "--tasks", 9, env="gsm8k")
    assert [(c["origin"], c["valid"]) for c in cli.candidates(run)] == [("designer", True)]
    assert not cli.sql("FROM calls WHERE role = 'meta'")
    assert cli.run(*flags, "--tasks", 9, env="gsm8k")["tokens"]["spent"] == 0
    assert "learned from" not in run["stderr"]
    assert "learned from" in cli.run(*flags, "--tasks", 1, env="gsm8k")["stderr"]

    cli.run(*flags, "--tasks", 2, "--seed", 1, "--budget-tokens", 0, env="gsm8k", status=3)
    cli("designer", "train", "--out", "d.safetensors", "--seed", 1)
    assert "d.safetensors has changed since" in cli("resume", "--budget-tokens", 10**6, status=2).err
    Path("d.safetensors").write_bytes(written)
    cli("resume", "--budget-tokens", 10**6)


def altered(source, target, card=(), tensors=lambda tensors: tensors):
    from safetensors import safe_open
    from safetensors.numpy import load_file, save_file

    with safe_open(source, "numpy") as file:
        metadata = None if card is None else {KEY: json.dumps(json.loads(file.metadata()[KEY]) | dict(card))}
    save_file(tensors(load_file(source)), target, metadata)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda good, bad: None, "does not exist"),
        (lambda good, bad: bad.mkdir(), "is a folder"),
        (lambda good, bad: bad.touch(), "not a whole designer"),
        (lambda good, bad: bad.write_text('{"nodes": []}'), "not a whole designer"),
        (lambda good, bad: bad.write_bytes(good.read_bytes()[:-1]), "not a whole designer"),
        (lambda good, bad: bad.touch() or os.truncate(bad, 2**33), "more than 67,108,864 bytes"),
        (lambda good, bad: altered(good, bad, None), "some other model"),
        (lambda good, bad: altered(good, bad, {"format": 2}), "format 2"),
        (lambda good, bad: altered(good, bad, {"encoder_hash": "0"}), "INHERIT_MAS_ENCODER"),
        (lambda good, bad: altered(good, bad, {"width": 383}), "wrong shape"),
        (lambda good, bad: altered(good, bad, {"bounds": {"smallest": 1, "largest": 9}}), "largest"),
        (lambda good, bad: altered(good, bad, tensors=lambda t: {"end": t["end"]}), "not a whole designer"),
        (lambda good, bad: altered(good, bad, tensors=lambda t: t | {"end": t["end"] * float("nan")}), "not numbers"),
    ],
)
def test_a_wrong_file_is_refused_in_one_line(trained, tmp_path, spoil, message):
    spoil(trained, bad := tmp_path / "bad.safetensors")
    with pytest.raises(InputError, match=rf"\A.*bad\.safetensors.*{message}.*\Z"):
        load_designer(bad)


def test_the_encoder_can_come_from_a_folder(trained, tmp_path, monkeypatch):
    from inherit_mas.models.encoder import _download

    model, tokenizer = _download()
    monkeypatch.setenv("INHERIT_MAS_ENCODER", str(tmp_path))
    with pytest.raises(InputError, match=r"has no onnx/model\.onnx"):
        load_designer(trained)
    (tmp_path / "onnx").symlink_to(model.parent)
    (tmp_path / "tokenizer.json").write_text("{")
    with pytest.raises(InputError, match="no usable sentence encoder"):
        load_designer(trained)
    (tmp_path / "tokenizer.json").write_bytes(tokenizer.read_bytes())
    assert load_designer(trained).design("Add 2 and 3.", Grammar(ROLES, []), None).nodes


def test_offline_a_fetched_encoder_works_and_an_unfetched_one_is_one_line(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert load_designer(trained).digest
    monkeypatch.setenv("INHERIT_MAS_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"\ACannot download .*INHERIT_MAS_ENCODER.*\Z"):
        load_designer(trained)
