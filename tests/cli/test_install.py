"""What a new user does first, for real: `make run`, and installing outside the checkout."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.scripted import MODEL
from tests.support import EMBEDDED, SMALL_MODEL
from tests.test_docs import blocks

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv"]


def sh(*command, cwd, **env):
    ran = subprocess.run(list(map(str, command)), cwd=cwd, env=os.environ | env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@EMBEDDED
def test_make_run_evolves_on_the_embedded_model_and_a_second_run_inherits_it_all(cli, tmp_path):
    store = str(tmp_path / "inherit.duckdb")
    first = sh("make", "run", f"MODEL={SMALL_MODEL}", cwd=ROOT, INHERIT_MAS_STORE=store)
    assert "★ selected" in first
    assert "Audit of run" in first
    assert cli.sql("FROM candidates WHERE selected AND origin <> 'fallback' AND confidence IS NOT NULL")
    assert cli.sql("FROM calls WHERE inherited AND role = 'worker'")
    assert cli.sql("FROM tool_calls WHERE error IS NULL")
    again = sh("make", "run", f"MODEL={SMALL_MODEL}", cwd=ROOT, INHERIT_MAS_STORE=store)
    assert again.count("Tokens: 0 spent") == 2


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_base_install_runs_the_example_and_a_users_method_outside_the_checkout(source, server, tmp_path):
    if source == "wheel":
        sh(*UV, "build", "--wheel", "--out-dir", tmp_path, cwd=ROOT)
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{ROOT.as_uri()}"
    sh(*UV, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    sh(*UV, "pip", "install", "--python", "env", "-c", ROOT / "constraints.txt", package, cwd=tmp_path)
    program = tmp_path / "env/bin/inherit-mas"
    flags = ["--model", MODEL, "--api-base", server.url, "--limit", 1, "--json"]
    assert json.loads(sh(program, "run", "example", *flags, cwd=tmp_path))["tokens"]["spent"] == server.tokens
    sh(program, "report", "--out", "report.html", cwd=tmp_path)
    [_, (_, own_method)] = blocks(ROOT / "docs/extending.md", "sh")
    user = {"PATH": f"{program.parent}{os.pathsep}{os.defpath}", "INHERIT_MAS_MODEL": MODEL}
    compared = sh("bash", "-ec", own_method, cwd=tmp_path, OPENAI_BASE_URL=server.url, **user).rpartition("Next:")[2]
    assert "two_opinions:solve" in compared
    empty_cache = os.environ | {"INHERIT_MAS_CACHE": str(tmp_path / "cache")}
    refused = subprocess.run([program, "run", "example"], cwd=tmp_path, env=empty_cache, capture_output=True, text=True)
    assert (refused.returncode, "`local` extra" in refused.stderr) == (2, True)


def test_the_lowest_versions_that_are_allowed_do_the_main_jobs_with_no_extra(server, tmp_path):
    sh(*UV, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    # Editable, because uv takes the dependencies of a wheel for indirect ones, and would pick their newest.
    sh(*UV, "pip", "install", "--python", "env", "--resolution", "lowest-direct", "-e", ROOT, cwd=tmp_path)
    bound = re.search(r'"structlog>=([\d.]+)', (ROOT / "pyproject.toml").read_text())[1]
    assert f"structlog=={bound}" in sh(*UV, "pip", "freeze", "--python", "env", cwd=tmp_path)

    def program(*arguments):
        return sh(tmp_path / "env/bin/inherit-mas", *arguments, cwd=tmp_path)

    flags = ["--model", MODEL, "--api-base", server.url, "--json"]
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/rivers.md").write_text("# Rivers\n\nThe Danube flows through Vienna.\n")
    (tmp_path / "rows.csv").write_text("question,answer\n" + "".join(f"Is {n} odd?,{n % 2}\n" for n in range(30)))
    solved = json.loads(program("solve", "Which river flows through Vienna?", "--docs", "notes", *flags))
    assert solved["tokens"]["spent"] == server.tokens
    assert any("The Danube flows" in asked.text for asked in server.requests)
    assert json.loads(program("run", "example", "--limit", 1, *flags))["status"] == "completed"
    assert any(asked.results for asked in server.requests)
    program("optimize", "tasks", "--data", "rows.csv", "--rounds", 1, "--out", "team.json", *flags)
    assert json.loads((tmp_path / "team.json").read_text())["workflow"]
    program("report", "--out", "report.html")
    assert "--budget-tokens" in program("run", "--help")
