"""Every example in the docs runs, against the scripted server."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from inherit_mas.benchmarks.gsm8k import find_problems, read_problems
from inherit_store import Store
from tests.reference import GENERATED
from tests.scripted import MODEL

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ON_THE_WIRE = ("README.md", "models.md", "running.md")
"""The commands of other pages answer their own requests, since each would take seconds to import litellm."""


def blocks(page, languages="sh|python|sql"):
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def knowing_gsm8k(data):
    """A designer needs successes to learn from."""
    gold = {problem.question: str(problem.gold) for problem in read_problems(find_problems(data)).values()}

    def script(asked):
        if asked.kind == "worker" and asked.schema and asked.section("Task") in gold:
            return {"working": "", "answer": gold[asked.section("Task")]}
        return None

    return script


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, server, tmp_path, request):
    if re.search(r"(run|score) (hotpotqa|workbench|gsm8k|warpp|appbench)|experiments\.", str(blocks(page))):
        request.getfixturevalue("data")
    for folder in ("examples", "experiments"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "INHERIT_MAS_MODEL": MODEL, "OPENAI_BASE_URL": server.url}
    if "designer train gsm8k" in str(blocks(page)):
        server.script = knowing_gsm8k(request.getfixturevalue("data"))
    elif page.name not in ON_THE_WIRE:
        env["PYTHONPATH"] = os.pathsep.join(map(str, [ROOT / "tests/without_litellm", ROOT, ROOT / "store"]))
    python, port = "", free_port()
    for language, code in blocks(page):
        code = code.replace("127.0.0.1:8000", f"127.0.0.1:{port}")
        if code.startswith("inherit-mas serve "):  # it serves until the page ends
            command = ["bash", "-ec", f"exec {code.strip()} --port {port}"]
            serving = subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True)
            request.addfinalizer(serving.communicate)
            request.addfinalizer(serving.terminate)
            assert serving.stdout.readline() == f"http://127.0.0.1:{port}\n"
        elif language == "sql":
            with Store(tmp_path / "inherit.duckdb") as store:
                assert store.sql(code).columns
        elif not code.startswith("make "):  # `make run` has a test of its own, and `make test` runs these
            python += code if language == "python" else ""  # a later block may use an earlier one's names
            command = [sys.executable, "-c", python] if language == "python" else ["bash", "-ec", code]
            ran = subprocess.run(
                command, cwd=tmp_path, env=env, capture_output=True, text=True, stdin=subprocess.DEVNULL
            )
            assert ran.returncode == 0, f"{code}\n{ran.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.mark.slow
@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_page_is_up_to_date(name):
    assert (ROOT / "docs" / name).read_text("utf-8") == GENERATED[name](), "run: make docs"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_documented_views_and_queries_are_the_real_ones(cli):
    page = ROOT / "docs/sql.md"
    cli.run("--candidates", 3)
    documented = dict(re.findall(r"^\| `(\w+)` \| .* \| (.*) \|$", page.read_text("utf-8"), re.MULTILINE))
    views = [row["name"] for row in cli.sql("SHOW TABLES")]
    real = {view: ", ".join(row["column_name"] for row in cli.sql(f"DESCRIBE {view}")) for view in views}
    assert {view: columns.replace("*", "") for view, columns in documented.items()} == real
    starters = (ROOT / "inherit_mas/report/queries.sql").read_text("utf-8").strip().split("\n\n")
    assert [code.strip() for _, code in blocks(page, "sql")] == [query.partition("\n")[2] for query in starters]
