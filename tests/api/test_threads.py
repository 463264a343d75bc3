"""`evolve` from threads and in a loop, through real litellm, in a process of its own."""

import json
import subprocess
import sys

import pytest

from inherit_store import Store
from tests.models.dialects import Anthropic, Compatible

PROGRAM = """
import asyncio, gc, json, sys
from concurrent.futures import ThreadPoolExecutor

import psutil

from inherit_mas import evolve, evolve_async

servers = json.loads(sys.argv[1])


def settings(number):
    return {"task": f"What is {number} doubled?", "candidates": 1, **servers[number % 2]}


def sockets():
    return len(psutil.Process().net_connections("tcp"))


with ThreadPoolExecutor(32) as pool:
    results = list(pool.map(lambda number: evolve(**settings(number)), range(32)))
left = [sockets()]
for number in range(32, 36):
    results.append(evolve(**settings(number)) if number < 34 else asyncio.run(evolve_async(**settings(number))))
    left.append(sockets())
gc.collect()
print(json.dumps({"sockets": left, "spent": sum(result.ledger["spent_tokens"] for result in results)}))
"""


@pytest.mark.slow
def test_threads_and_loops_leave_no_socket_and_nothing_on_stderr_and_book_every_token(tmp_path):
    with Compatible() as one, Anthropic() as other:  # litellm has one kind of client for each
        servers = [{"model": each.model, "api_base": each.url, "options": each.options} for each in (one, other)]
        command = [sys.executable, "-W", "default::ResourceWarning", "-c", PROGRAM, json.dumps(servers)]
        ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert json.loads(ran.stdout) == {"sockets": [0] * 5, "spent": one.tokens + other.tokens}
    with Store(tmp_path / "inherit.duckdb") as store:
        booked = store.sql("SELECT sum(prompt_tokens + completion_tokens) FROM calls WHERE NOT inherited").rows[0][0]
    assert booked == one.tokens + other.tokens > 0
