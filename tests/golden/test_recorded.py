"""A web page's words, the list with endings, and the report of nvidia-smi's log, whole."""

import re

from gputui import __version__
from gputui.model.ending import Ending
from tests.golden import timeline
from tests.output.html.tree import parsed, text
from tests.recording import smi
from tests.recording.test_endings import run
from tests.reports import report
from tests.timelines import record

__all__ = ["report"]
_LINES = ("h1", "h2", "h3", "p", "li", "summary", "figcaption", "footer")


def words_of(path):
    lines = []
    for element in parsed(path).find("body").iter():
        if element.tag in _LINES:
            lines.append(text(element))
        elif element.tag in ("tr", "dl") or element.get("class") in ("times", "overview"):
            lines.append("    " + " | ".join(" ".join(cell.itertext()) for cell in element))
    return "\n".join(lines).replace(__version__, "VERSION")


def test_pages(golden, report, tmp_path):
    record(tmp_path, timeline.node())
    report(tmp_path, "--html", tmp_path / "site")
    golden("page-index", words_of(tmp_path / "site/index.html"))
    golden("page-job", words_of(tmp_path / "site/job-8303.html"))


def test_the_list_with_endings(golden, report, tmp_path):
    endings = [Ending(0), Ending(3), Ending(signal=9), Ending(1, cause="gpu_memory"), Ending(cause="time_limit")]
    for number, ending in enumerate(endings, 1):
        run(tmp_path, str(number), 1000 * number, 1150 * number, ending)
    run(tmp_path, "6", 9000, 9100)
    golden("report-list-endings", re.sub(r"takes \d+K", "takes SIZE", report(tmp_path)))


def test_a_log_with_a_torn_line(golden, report, tmp_path, monkeypatch):
    lines = [row.row for row in smi.readings(rounds=80)]
    lines[31] = lines[31][:30]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gpu_log.csv").write_text(smi.text_of(smi.HEADER, *lines))
    golden("report-log", report("gpu_log.csv"))
