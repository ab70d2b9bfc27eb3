import pytest

from tests.output.html.tree import parsed
from tests.reports import report, two_jobs

__all__ = ["report", "two_jobs"]


@pytest.fixture
def page(report, tmp_path):
    def make(*arguments):
        report(*arguments, "--html", tmp_path / "page.html")
        return parsed(tmp_path / "page.html")

    return make
