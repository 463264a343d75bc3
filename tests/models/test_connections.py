import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.scripted import MODEL

SHARING_LITELLM = """
import asyncio, gc, os, sys, time
from inherit_mas import Team, evolve
from inherit_mas.models import client

litellm, (model, url), logged = client.litellm(), sys.argv[1:], []

async def log(*_):
    logged.append(1)

async def own_call():
    await litellm.acompletion(model, [{"role": "user", "content": "Hi"}], api_base=url, mock_response="Hi")
    await asyncio.sleep(0.2)
    gc.collect()

async def in_turns():
    for number in range(2):
        await own_call()
        await team.run_async(f"Question {number}")
        gc.collect()

litellm.success_callback = [log]
result = evolve("A question", model=model, api_base=url, candidates=1, store=":memory:")
asyncio.run(own_call())
team = Team.load("team.json", model=model, api_base=url)
asyncio.run(in_turns())
if not (child := os.fork()):
    team.run("In a child")
    gc.collect()
    os._exit(0)
os.waitpid(child, 0)
team.run("Just before the end")
time.sleep(0.5)
print(len(logged))
"""


@pytest.mark.slow
def test_no_task_is_destroyed_when_the_program_also_calls_litellm_or_forks(server, tmp_path):
    (tmp_path / "team.json").write_bytes((Path(__file__).parents[1] / "release/b6c1c78/team.json").read_bytes())
    command = [sys.executable, "-c", SHARING_LITELLM, MODEL, server.url]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0 and not re.search("destroyed|never awaited|loop changed", ran.stderr), ran.stderr
    in_child = sum("In a child" in asked.text for asked in server.requests)
    assert int(ran.stdout) == server.served - in_child + 3  # the callback hears of our calls and of its own three
