import pytest

from tests.report import sequel as sequel_story
from tests.report.story import tell


@pytest.fixture(scope="session")
def story(tmp_path_factory):
    return tell(tmp_path_factory.mktemp("story"))


@pytest.fixture(scope="session")
def sequel(tmp_path_factory):
    return sequel_story.tell(tmp_path_factory.mktemp("sequel"))
