"""A diagnosis as plain text, to paste into a bug report."""

from __future__ import annotations

from gputui.base.text import counted
from gputui.doctor.examine import Diagnosis
from gputui.doctor.figures import LISTED, CrossCheck, Value
from gputui.render.line import text_of
from gputui.render.text_table import text_table

_WIDTH = 200  # nothing is cut, whatever the terminal
_MARK = "<-- DIFFERS"


def diagnosis_text(diagnosis: Diagnosis) -> str:
    sections = {
        "Versions": _table("PART|VERSION", list(diagnosis.versions.items())),
        "Driver calls": _calls(diagnosis),
        "Figures": _figures(diagnosis.figures),
        "Limits on this machine": _table("WHAT|HERE", list(diagnosis.limits.items())),
    }
    lines = []
    for title, section in sections.items():
        if section:
            lines += [title, *section, ""]
    lines += _verdict(diagnosis)
    return "\n".join(lines) + "\n"


def _table(titles: str, rows: list[tuple[object, ...]]) -> list[str]:
    if not rows:
        return []
    return [text_of(line) for line in text_table(titles, rows, _WIDTH)]


def _calls(diagnosis: Diagnosis) -> list[str]:
    rows: list[tuple[object, ...]] = []
    for call in diagnosis.calls:
        mean, longest = _milliseconds(call.mean_seconds), _milliseconds(call.longest_seconds)
        rows.append((call.function, call.count, mean, longest, call.result))
    return _table("FUNCTION|>CALLS|>MEAN MS|>MOST MS|RESULT", rows)


def _milliseconds(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return f"{seconds * 1000:.2f}"


def _figures(figures: list[CrossCheck]) -> list[str]:
    rows: list[tuple[object, ...]] = []
    for figure in figures:
        if figure.figure == LISTED and not figure.differs:
            continue
        theirs = _shown(figure.nvidia_smi)
        if figure.differs:
            theirs += f"  {_MARK}"
        rows.append((figure.subject, figure.figure, _shown(figure.gputui), theirs))
    return _table("OF|FIGURE|GPUTUI|NVIDIA-SMI", rows)


def _shown(value: Value) -> str:
    if value is None:
        return "N/A"
    if isinstance(value, str):
        return value
    return f"{value:.10g}"


def _verdict(diagnosis: Diagnosis) -> list[str]:
    compared = sum(figure.differs is not None for figure in diagnosis.figures)
    lines = []
    if differences := diagnosis.differences:
        count = counted(len(differences), "difference")
        lines.append(f"{count} from nvidia-smi, of {compared} figures compared:")
        for figure in differences:
            values = f"gputui {_shown(figure.gputui)}, nvidia-smi {_shown(figure.nvidia_smi)}"
            lines.append(f" {figure.subject}, {figure.figure}: {values}")
    elif compared:
        lines.append(f"All {compared} figures that could be compared agree with nvidia-smi.")
    elif diagnosis.figures and not diagnosis.has_nvidia_smi:
        lines.append("Nothing was compared, since nvidia-smi is not on PATH.")
    if diagnosis.error:
        lines.append(f"Incomplete: {diagnosis.error}")
    return lines
