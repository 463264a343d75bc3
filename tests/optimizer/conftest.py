import csv
from pathlib import Path

import pytest

from experiments import planted_model
from inherit_mas.api.arguments import environment_of
from inherit_mas.optimizer.split import rows_of
from inherit_mas.testing import ScriptedModel
from tests.scripted import MODEL

ROWS = planted_model.rows(40)


@pytest.fixture
def model(stores_in_memory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ScriptedModel(planted_model.script) as scripted:
        yield scripted


@pytest.fixture
def search(cli, server):
    server.script = planted_model.script
    write("rows.csv", ROWS)

    def run(*flags, status=0):
        return cli(
            "optimize", "tasks", "--data", "rows.csv", "--model", MODEL, "--api-base", server.url, *flags, status=status
        )

    return run


def write(path, rows):
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])


def rows(data):
    environment = environment_of(data)
    return rows_of(environment, environment.tasks())


def path_of(teams):
    return [(team["change"], team["status"], team["val_metric"], team["workflow"]) for team in teams]
