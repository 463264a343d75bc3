"""A program written against a release keeps working: each fact that held then holds now. More may be added."""

import pytest

import inherit_mas
from inherit_mas.core.settings import Settings
from inherit_store import Store
from tests.release import surface


def lost(then, now):
    assert then
    return sorted(set(then) - set(now))


def test_public_names(released):
    assert lost(released["names"], surface.names()) == []


def test_parameters_keep_their_names_and_places(released):
    assert lost(released["parameters"], surface.parameters()) == []


def test_no_parameter_has_become_required(released):
    old = [fact for fact in surface.required_parameters() if fact.partition(":")[0] in released["names"]]
    assert lost(old, released["required_parameters"]) == []


def test_keywords_that_no_signature_lists(released):
    assert lost(released["settings"], Settings.model_fields) == []
    declare = inherit_mas.tool(writes=False, fingerprint="first", version="2", timeout=1, max_chars=100)
    assert declare(lambda: "called")() == "called"


def test_commands_and_flags(released):
    assert lost(released["commands_and_flags"], surface.commands_and_flags()) == []


@pytest.mark.long
def test_json_keys(released, old_folder, model_flags):
    with Store():  # or each command would open the file anew
        assert lost(released["json_keys"], surface.json_keys(released["runs"], model_flags)) == []


@pytest.mark.long
def test_the_viewers_routes(released, old_folder):
    with Store():
        assert lost(released["routes"], surface.routes(released["runs"])) == []


@pytest.mark.long
def test_views_and_their_columns_in_a_new_store(released, tmp_path):
    with Store(tmp_path / "new.duckdb", create=True) as store:
        assert lost(released["columns"], surface.columns(store)) == []
