"""The team files that a release wrote, and a program of its time that finds and serves teams."""

import pytest

from tests.release import program, surface
from tests.release.conftest import SINCE_TEAMS

pytestmark = [SINCE_TEAMS, pytest.mark.usefixtures("old_folder")]


def test_a_team_file_sends_the_requests_that_it_sent_then(released, team_requests):
    assert program.serve(api_base=released["api_base"]) == released["served"]["outputs"]
    assert surface.bodies(team_requests) == released["served"]["requests"]


@pytest.mark.long
def test_a_served_team_inherits_what_it_paid_for_then(released, team_requests):
    assert program.serve(api_base=released["api_base"], store="inherit.duckdb") == released["served"]["outputs"]
    assert team_requests == []


@pytest.mark.long
def test_the_program_finds_the_same_team_from_the_store_and_serves_it_alike(released, team_requests):
    settings = {"api_base": released["api_base"]}
    assert program.find_a_team("typed-team.json", model=program.MODEL, **settings) == released["found"]
    assert team_requests == []
    assert program.serve(**settings) == released["served"]["outputs"]
    assert surface.bodies(team_requests) == released["served"]["requests"]
