import hashlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import typer
from typer.testing import CliRunner

from inherit_mas.benchmarks import hotpotqa
from inherit_mas.cli import data as commands
from inherit_mas.core.errors import InheritError, InputError
from inherit_mas.data.download import Download, fetch
from inherit_mas.retrieval import open_index

BODY = b"paragraphs " * 1000
SHA256 = hashlib.sha256(BODY).hexdigest()


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response({"/moved": 302, "/absent": 404}.get(self.path, 200))
        self.send_header("Location", "/file")
        self.send_header("Content-Type", "text/html" if self.path == "/sign-in" else "application/octet-stream")
        self.send_header("Content-Length", str(len(BODY)))
        self.end_headers()
        self.wfile.write(BODY[:100] if self.path == "/dropped" else BODY)

    def log_message(self, *args):
        pass


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Files) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_file_is_fetched_once_and_again_only_if_damaged(host, tmp_path):
    download = Download(f"{host.url}/moved", "set/a.bin", SHA256, hashlib.md5(BODY).hexdigest(), len(BODY))
    target, told = tmp_path / "set/a.bin", []
    assert fetch([download], tmp_path, lambda *news: told.append(news)) == [target]
    assert told[-1] == (download, len(BODY), len(BODY))
    assert fetch([download], tmp_path) == []
    assert host.asked == ["/moved", "/file"]
    target.write_bytes(BODY.upper())
    assert fetch([download], tmp_path) == files_in(tmp_path) == [target]
    assert target.read_bytes() == BODY


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "pins", "cause"),
    [
        ("file", {"sha256": "0" * 64}, f"its sha256 is {SHA256}"),
        ("file", {"md5": "0" * 32}, "its md5 is"),
        ("file", {"size": 5}, "more than the expected 5 bytes"),
        ("file", {"size": 20_000}, "11,000 bytes, not 20,000"),
        ("absent", {}, "404"),
        ("sign-in", {}, "a web page"),
        ("dropped", {}, "complete message body"),
    ],
)
def test_a_bad_download_leaves_nothing_behind(host, tmp_path, name, pins, cause):
    with pytest.raises(InheritError, match=cause):
        fetch([Download(f"{host.url}/{name}", "a.bin", **pins)], tmp_path)
    assert files_in(tmp_path) == []


def test_an_interrupted_download_leaves_the_earlier_file(host, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / "a.bin").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        fetch([Download(f"{host.url}/file", "a.bin", SHA256)], tmp_path, interrupt)
    assert [path.read_text() for path in files_in(tmp_path)] == ["earlier"]


def test_offline_it_says_which_address_to_save_where(host, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        downloads = [Download(f"{host.url}/file", "a"), Download(f"{url}/b", "b"), Download(f"{url}/c", "c")]
        with pytest.raises(InheritError) as caught:
            fetch(downloads, tmp_path)
    by_hand = str(caught.value).partition("by hand:")[2].split()
    assert by_hand == [f"{url}/b", "as", str(tmp_path / "b"), f"{url}/c", "as", str(tmp_path / "c")]


def test_a_folder_that_cannot_be_made_is_named(host, tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InheritError, match=r"cannot write .*taken"):
        fetch([Download(f"{host.url}/file", "set/a")], tmp_path / "taken")


def invoke(command, *arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_data_get_fills_the_data_folder_or_another(host, tmp_path, monkeypatch):
    monkeypatch.setitem(hotpotqa.DOWNLOADS, "hotpotqa", [Download(f"{host.url}/file", "hotpotqa/a")])
    monkeypatch.setenv("INHERIT_MAS_DATA", str(tmp_path))
    assert json.loads(invoke(commands.get, "hotpotqa", "--json"))["fetched"] == [str(tmp_path / "hotpotqa/a")]
    assert "0 fetched, 1 already there" in invoke(commands.get, "hotpotqa")
    assert f"--data {tmp_path / 'other/hotpotqa'}" in invoke(commands.get, "hotpotqa", "--to", tmp_path / "other")
    assert (tmp_path / "other/hotpotqa/a").read_bytes() == BODY
    with pytest.raises(InputError, match=r"choose from .*hotpotqa, .*wikipedia, workbench"):
        invoke(commands.get, "hotpot")


def test_index_builds_beside_the_user_and_says_how_to_search_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my notes").mkdir()
    (tmp_path / "my notes/a.txt").write_text("One.\n\nTwo.")
    assert "--corpus 'my notes.index'" in invoke(commands.index, "my notes")
    summary = json.loads(invoke(commands.index, "my notes", "--out", "other", "--json"))
    assert (summary["path"], summary["paragraphs"]) == ("other", 2)
    assert summary["content_hash"] == open_index(tmp_path / "my notes.index").content_hash
