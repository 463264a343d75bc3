"""`inherit_mas.testing`, as a user's tests would use it."""

import os
import random
import subprocess
import sys
from datetime import date, datetime
from functools import partial
from typing import Annotated, Literal
from uuid import UUID

import pytest
from pydantic import BaseModel, Field

import inherit_mas
from inherit_mas import InputError, ProviderError, Stopped
from inherit_mas.core.schemas import strict
from inherit_mas.testing import Fail, Say, ScriptedModel
from inherit_mas.testing.replies import instance
from tests.support import first, team
from tests.test_docs import ROOT, blocks


@pytest.fixture
def evolve(tmp_path):
    alone = team(("only", [], []))
    return partial(inherit_mas.evolve, "Say a word.", workflow=alone, candidates=1, store=tmp_path / "s.duckdb")


@pytest.mark.slow
def test_the_manuals_examples_run_without_importing_litellm(tmp_path):
    code = "".join(code for _, code in blocks(ROOT / "docs/extending.md", "python"))
    code += "import sys; assert 'litellm' not in sys.modules"
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    ran = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.long
def test_a_model_inherits_its_own_replies_and_never_another_scripts(evolve):
    for word in ("one", "two"):
        with ScriptedModel(lambda request, word=word: {"answer": word}) as model:
            assert [evolve(model=model.name).output for _ in range(2)] == [word, word]
        assert [(request.kind, request.task, request.reply) for request in model.requests] == [
            ("worker", "Say a word.", {"answer": word})
        ]


def test_a_name_is_taken_only_within_the_block():
    with ScriptedModel(name="mine"), pytest.raises(InputError, match="in use"), ScriptedModel(name="mine"):
        pass
    with ScriptedModel(name="mine") as again:
        assert again.name == "mine"


def test_an_error_in_the_script_ends_the_run_and_is_its_cause(evolve):
    with ScriptedModel(lambda request: 1 / 0) as model, pytest.raises(ProviderError, match="script") as raised:
        evolve(model=model.name)
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    assert len(model.requests) == 1


@pytest.mark.long
def test_failures_are_handled_like_a_providers(evolve):
    with ScriptedModel(lambda request: Fail(429, headers={"Retry-After": "3600"})) as model:
        with pytest.raises(Stopped):
            evolve(model=model.name)
        model.script = lambda request: Say("Half", finish="length")
        assert "truncated" in str(evolve(model=model.name).findings)
        model.script = first(1, Fail(503))
        assert evolve(model=model.name).valid


def test_a_script_may_set_the_tokens_that_are_billed_and_priced(evolve):
    reply = Say('{"answer": "A"}', usage={"prompt_tokens": 70, "completion_tokens": 30})
    with ScriptedModel(lambda request: reply) as model:
        ledger = evolve(model=model.name, prices={model.name: (1, 10)}).ledger
    assert (ledger["spent_tokens"], model.tokens, ledger["spent_usd"]) == (100, 100, pytest.approx(370e-6))


def test_made_up_values_fit_a_users_types():
    class Order(BaseModel):
        id: UUID
        day: date
        at: datetime | None
        size: Literal["S", "M"]
        year: Annotated[int, Field(ge=2000)]
        debt: Annotated[int, Field(lt=0)]
        share: Annotated[float, Field(gt=0, lt=1)]
        place: tuple[int, str]
        lines: Annotated[list[bool], Field(min_length=6)]

    for seed in range(30):
        assert Order.model_validate(instance(strict(Order.model_json_schema()), random.Random(seed)))
