import pytest

from tests.support.file_tools import Files


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)
