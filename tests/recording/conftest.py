import pytest

from tests.reports import report, two_jobs

__all__ = ["report", "two_jobs"]


@pytest.fixture
def log(tmp_path):
    def write(content, name="gpu.log"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
