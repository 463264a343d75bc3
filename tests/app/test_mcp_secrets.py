"""`--mcp` is stored with the run. No server is started here."""

import pytest

from inherit_mas import InputError
from inherit_mas.app.job import Origin
from inherit_mas.app.tasks.servers import _launch
from inherit_mas.benchmarks.base import Source
from inherit_mas.core.settings import Settings


@pytest.mark.parametrize(
    "command",
    [
        "PGPASSWORD=xyz server",
        "MYSQL_PWD=xyz server",
        "DB_PASS=xyz server",
        "GH_PAT=xyz server",
        "ANYTHING=xyz9Q! server",
        "TOKEN=xyz$SET server",
        "env PGPASSWORD=xyz server",
        "docker run -e ANYTHING=xyz9Q image",
        "docker run --env=PGPASSWORD=xyz image",
        "sh -c 'A=1 PGPASSWORD=xyz server'",
        "server --dbpassword xyz",
        "server -token xyz",
        "server -u me:xyz",
        "server 'host=db password=xyz'",
        "server --header 'X-Hub-Signature: xyz'",
        "server --header Authorization:xyz",
        """server --config '{"apiKey": "xyz"}'""",
        "server xyz4567890abcdefghij1234",
        "server redis://:xyz@localhost",
        "server postgres://$SET:xyz@localhost",
        "http://localhost/mcp?a=1&jwt=xyz",
    ],
)
def test_what_could_be_a_secret_is_refused_and_not_shown(command, monkeypatch):
    monkeypatch.setenv("SET", "value")
    with pytest.raises(InputError, match="would be stored") as refusal:
        Origin.here("tasks", Source(mcp=[command]), Settings())
    assert "xyz" not in str(refusal.value)


@pytest.mark.parametrize(
    "command",
    [
        "PGPASSWORD=$SET server",
        "REGION=eu-west-1 DEBUG=1 LOG_LEVEL=INFO DB=/srv/shop2.db PGHOST=db.example.com FILE=shop.db server",
        "URL=postgres://me:${SET}@localhost:5432/shop server",
        "server --header 'Authorization: Bearer $SET' --api-key $SET",
        "server --max-tokens 100 --no-auth --port 8080 --password-file secrets.txt",
        "npx -y @modelcontextprotocol/server-filesystem@2025.1.14 /tmp/a1b2c3d4e5f6a7b8c9d0e1f2",
        "docker run -i -u 1000:1000 -e GITHUB_TOKEN image:latest",
    ],
)
def test_variables_and_harmless_values_pass(command, monkeypatch):
    monkeypatch.setenv("SET", "value")
    Origin.here("tasks", Source(mcp=[command]), Settings())
    words, env = _launch(command)
    assert words and "$" not in str([words, env])


def test_a_command_that_an_older_run_stored_still_starts():
    assert _launch("PGPASSWORD=xyz server") == (["server"], {"PGPASSWORD": "xyz"})
