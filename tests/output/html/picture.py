"""Draws screenshots/page.png: python -m tests.output.html.picture

It needs chromium and the `screenshots` extra.
"""

import tempfile
from pathlib import Path

from PIL import Image

from tests.commands import gputui
from tests.output.html import browser, jobs

PICTURE = Path(__file__).parents[3] / "screenshots" / "page.png"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        page, shot = folder / "job.html", folder / "shot.png"
        gputui("report", jobs.training(folder / "run"), "--html", page, check=True)
        browser.chromium(page, folder / "profile", "--window-size=1120,1246", f"--screenshot={shot}")
        Image.open(shot).convert("RGB").quantize(256).save(PICTURE, optimize=True)
