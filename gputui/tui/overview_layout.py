"""How the first screen shares its height between GPUs, notices and processes."""

from __future__ import annotations

from gputui.render.findings import in_brief
from gputui.render.line import WARNING, Line, paragraph
from gputui.render.scene import Scene
from gputui.tui.state import ViewState

_USUAL_PROCESS_LINES = 10
_LEAST_BODY_LINES = 5  # before a notice takes any
_MOST_FINDING_LINES = 3
_WIDTH_FOR_ONE_LINE_FINDINGS = 180
_LEAST_HEIGHT_FOR_KEPT_LINES = 16


def notices(state: ViewState, width: int, height: int) -> list[Line]:
    """The most serious finding, and whatever limits the data."""
    scene = state.scene
    lines: list[Line] = []
    if scene.findings:
        most = min(max(height // 7, 1), _MOST_FINDING_LINES)
        lines += in_brief(scene.findings, scene.now, width, most, scene.several_hosts)
    if notice := state.source.notice or _unlisted_processes(scene):
        lines += paragraph(notice, width, style=WARNING)[:2]
    return lines[: max(height - _LEAST_BODY_LINES, 0)]


def _unlisted_processes(scene: Scene) -> str:
    for shown in scene.gpus:
        if shown.gpu.processes_error:
            return f"GPU {shown.gpu.index}: {shown.gpu.processes_error}"
    return ""


def room_for_gpus(scene: Scene, width: int, height: int, notice_lines: int) -> int:
    # Lines are kept for a finding, so that the GPUs do not change their layout when one comes.
    kept = 1 if width >= _WIDTH_FOR_ONE_LINE_FINDINGS else 2
    kept = min(kept, max(height - _LEAST_HEIGHT_FOR_KEPT_LINES, 0))
    titles = 1
    return height - max(notice_lines, kept) - titles - _process_lines(scene, height)


def _process_lines(scene: Scene, height: int) -> int:
    """Processes come before graphs. The count ignores the filter, so that typing moves no pane."""
    count = sum(len(snapshot.processes) for snapshot in scene.whole)
    needed = max(count + -count % 4, 4)  # in fours, so that one process more seldom matters
    usual = max(_USUAL_PROCESS_LINES, min(height - 23, height * 2 // 5))
    return min(needed, usual, height * 3 // 5 + 1)
