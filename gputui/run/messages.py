"""What `run` says on the job's standard error."""

from __future__ import annotations

import shlex
import time

from gputui.base import units
from gputui.base.text import clean
from gputui.collect.node import host_name
from gputui.model.ending import Ending
from gputui.model.finding import Finding
from gputui.output import console
from gputui.output.report import advice_lines, summary_lines
from gputui.recording.format import Header
from gputui.render.line import DIM, PLAIN, Line, to_ascii
from gputui.report.builder import ReportBuilder
from gputui.run.plan import Plan

_WIDEST = 100
_LEAST_MISSING_SECONDS = 3  # the recorder itself takes a moment to start


class Messages:
    def __init__(self, plan: Plan, header: Header, started_at: float) -> None:
        self._plan = plan
        self._header = header
        self._name = header.array_job or header.run_id
        self._started_at = started_at
        self._said: set[str] = set()

    def say(self, message: str) -> None:
        """Begins with a line break, since a progress bar leaves its line open."""
        line = console.warning_line(message)
        if self._plan.look.ascii:
            line = to_ascii(line)
        console.write_to_stderr("\n" + line)

    def warn(self, message: str) -> None:
        self.say(f"{_stamp()} {message}")

    def warn_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.warn(message)

    def announce(self, finding: Finding) -> None:
        label = f"{finding.severity}: {finding.kind}"
        self.say(f"{label}: {_stamp()} {finding.message} {finding.advice}")

    def announce_time_limit(self) -> None:
        command = self._report_command()
        self.warn(f"the job has reached its time limit. If no summary follows, see `{command}`.")

    def _report_command(self) -> str:
        words = ["gputui", "report", self._plan.named_folder, "--job", self._name]
        return clean(shlex.join(filter(None, words)))

    def summarize(self, builder: ReportBuilder, ending: Ending | None, saved: bool) -> None:
        name = self._name
        report = builder.build(name, ending)
        if report is None:
            self.say_briefly(ending, sampled=bool(builder.pipeline.latest))
            return
        title = f"gputui summary of {name}"
        if self._header.job:
            title = f"gputui summary of job {name}"
        width = min(console.width_of_stderr(_WIDEST), _WIDEST)
        lines = [[], *summary_lines(report, title, width), *advice_lines(report, width)]
        lines += self._missing_lines(report.start, report.end)
        if saved:
            lines.append([(f" More: {self._report_command()}", DIM)])
        console.write_to_stderr(console.rendered(lines, self._plan.look, styled=False))

    def _missing_lines(self, first_sample: float, last_sample: float) -> list[Line]:
        """The driver may be slow to start or hang, and a recorder may have taken over from another."""
        now = time.time()
        least = max(_LEAST_MISSING_SECONDS, (now - self._started_at) / 100)
        parts = []
        if first_sample - self._started_at > least:
            parts.append(f"the first {units.duration(first_sample - self._started_at)}")
        if now - last_sample > least + self._plan.interval:
            parts.append(f"the last {units.duration(now - last_sample)}")
        if not parts:
            return []
        return [[(f" This summary leaves out {' and '.join(parts)} of the run.", PLAIN)]]

    def say_briefly(self, ending: Ending | None, sampled: bool) -> None:
        summary = "summary: the command ended before the first sample."
        if sampled:
            summary = "summary: no GPU use was seen."
        if ending and ending.failed:
            summary += f" The command {ending.phrase}."
        if ending and ending.advice:
            summary += f" {ending.advice}"
        if ending and ending.error:
            summary += f" {ending.error_sentence}"
        self.say(summary)


def _stamp() -> str:
    return f"[{host_name()} {units.date_and_time(time.time())}]"
