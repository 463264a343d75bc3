import subprocess
import sys

import pytest

from tests.scripted import MODEL, Fail, Scripted

PRICE = ["--price", f"{MODEL}=2,2"]


def test_every_breakdown_adds_up_to_what_the_server_counted(cli, server):
    run = cli.run("--candidates", 3, *PRICE)
    report = cli("audit", "--json").json
    for rows in ([report["total"]], report["by_role"], report["by_model"], report["by_round"]):
        assert sum(row["spent_tokens"] for row in rows) == server.tokens
        assert sum(row["paid_calls"] for row in rows) == server.served
        assert sum(row["spent_usd"] for row in rows) == pytest.approx(server.tokens * 2e-6)
        assert sum(row["inherited_within_run"] for row in rows) == run["tokens"]["inherited"] > 0
    assert report["total"]["share_within_run"] == pytest.approx(
        run["tokens"]["inherited"] / sum(run["tokens"].values())
    )
    assert report["notes"] == []


@pytest.mark.long
def test_what_an_earlier_run_supplied_is_kept_apart_and_fits_80_columns(cli):
    model = ["--model", "openai/an-organisation/a-model-with-a-very-long-name-70b-instruct"]
    first, _ = cli.run(*model), cli.run(*model)
    report = cli("audit", "--json").json
    total = report["total"]
    assert (total["spent_tokens"], total["inherited_within_run"], total["saved_usd"]) == (0, 0, None)
    assert [(s["source_run_id"], s["tokens"]) for s in report["sources"]] == [
        (first["run_id"], sum(first["tokens"].values()))
    ]
    text = cli("audit").out
    assert "100.0% of its tokens" in text and " 0.0%" not in text
    assert "No price is known" in text and max(map(len, text.splitlines())) <= 80


@pytest.mark.long
def test_verify_resends_the_same_requests_and_books_them_apart(cli, server):
    cli.run(*PRICE)
    run, originals = cli.run(*PRICE), [asked.body for asked in server.requests]
    before = cli("audit", "--json").json
    server.reset()
    after = cli("audit", "--verify", 100, "--json").json
    verified = after["verified"]
    assert verified["same"] == verified["sent"] == server.served == len(originals)
    assert any(call["stored"] != call["received"] for call in verified["calls"])  # in their tool-call ids
    assert all(asked.body in originals for asked in server.requests)
    assert after["spent_on_verifying"]["tokens"] == verified["spent_tokens"] == server.tokens
    assert (after["run_id"], after["total"]) == (run["run_id"], before["total"])
    cli("check")


@pytest.mark.long
def test_verify_counts_changed_replies_and_never_replaces_the_stored_ones(cli, server):
    cli.run()
    run = cli.run()
    server.script = lambda asked: "Something else."
    assert "0 of 3 inherited calls came back the same, 3 differed" in cli("audit", "--verify", 3).out
    assert cli.candidates(cli.run()) == cli.candidates(run)

    def sample(seed):
        return [c["call_id"] for c in cli("audit", "--verify", 3, "--seed", seed, "--json").json["verified"]["calls"]]

    assert sample(1) == sample(1) != sample(2)


def test_verify_retries_like_any_call(cli, server):
    cli.run()
    faults = [Fail(503)]
    server.script = lambda asked: faults.pop() if faults else None
    assert cli("audit", "--verify", 1, "--json").json["verified"]["same"] == 1
    assert not faults


def test_verify_refuses_another_endpoint_before_sending(cli, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    cli("run", "example", "--model", MODEL, "--limit", 1, "--candidates", 2, "--stop-at", "never")
    server.reset()
    with Scripted() as other:
        monkeypatch.setenv("OPENAI_API_BASE", other.url)
        refusal = cli("audit", "--verify", 1, status=2).err
    assert server.url in refusal and other.url in refusal
    assert server.served == other.served == 0


def test_a_run_that_inherited_nothing_has_nothing_to_verify(cli):
    cli.run("--candidates", 1)
    assert "nothing to verify" in cli("audit", "--verify", 5).out


@pytest.mark.long
@pytest.mark.store_file
def test_the_quick_commands_import_neither_litellm_nor_sqlmodel(cli):
    cli.run("--candidates", 1)
    program = """
import contextlib, sys
from inherit_mas.cli import main
for arguments in (["--help"], ["sql", "FROM runs"], ["audit"], ["check"]):
    try:
        main(arguments)
    except SystemExit as exit:
        assert not exit.code
assert not {"litellm", "sqlmodel"} & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.long
def test_an_inherited_call_is_valued_at_this_runs_price(cli):
    unpriced, cheap, dear = cli.run(), cli.run(*PRICE), cli.run("--price", f"{MODEL}=6,6")
    tokens = sum(unpriced["tokens"].values())
    saved = [cli("audit", run["run_id"], "--json").json["total"]["saved_usd"] for run in (unpriced, cheap, dear)]
    assert saved == [None, pytest.approx(tokens * 2e-6), pytest.approx(tokens * 6e-6)]
    arms = cli("compare", unpriced["run_id"], cheap["run_id"], dear["run_id"], "--json").json["arms"]
    a_task = arms[0]["tokens"]["mean"]
    assert [arm["usd"] for arm in arms] == [None, pytest.approx(a_task * 2e-6), pytest.approx(a_task * 6e-6)]
    cli("check")


@pytest.mark.long
def test_a_run_that_was_offline_can_be_verified(cli):
    cli.run()
    cli.run("--offline")
    assert cli("audit", "--verify", 1, "--json").json["verified"]["same"] == 1
