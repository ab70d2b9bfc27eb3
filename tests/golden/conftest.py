from pathlib import Path

import pytest

FILES = Path(__file__).parent / "files"


@pytest.fixture
def golden(request):
    """Compares text with its file, or with --update-golden writes the file."""

    def compare(name, text):
        path = FILES / f"{name}.txt"
        text = "".join(line.rstrip() + "\n" for line in text.splitlines())
        if request.config.getoption("update_golden"):
            path.write_text(text)
        assert text == path.read_text(), "if this is meant, run `pytest tests/golden --update-golden` and read the diff"

    return compare
