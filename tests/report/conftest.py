import pytest

from tests.report.story import tell


@pytest.fixture(scope="session")
def story(tmp_path_factory):
    return tell(tmp_path_factory.mktemp("story"))
