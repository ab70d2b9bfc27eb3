"""Groups of stacks: a line for each, and on request every frame and thread."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence

from gputui.base.text import counted, fit, listed, shorten, width_of
from gputui.model.stacks import NAMELESS, NATIVE, StackFrame, StackGroup, Thread
from gputui.render.line import ACCENT, BOLD, DIM, PLAIN, Line, line_width, paragraph

_LIBRARY = re.compile(r"/(site|dist)-packages/|/lib(64)?/python\d|^<frozen ")
_MOVEMENT = {True: ", moving", False: ", not moving", None: ""}
_MOST_NAMED = 4
_NATIVE_FRAMES_IN_A_LINE = 4
_INDENT = "    "


def stack_lines(groups: Sequence[StackGroup], width: int, full: bool = False) -> list[Line]:
    """`full` adds, below the summary, all the frames and threads of each group's first process."""
    if not groups:
        return [[(" No process to look at.", DIM)]]
    lines = _summary(groups, width)
    for hint in _hints(groups):
        lines += [[], *paragraph(hint, width, style=DIM)]
    if full:
        for group in groups:
            lines += _in_full(group, width)
    return lines


def who(group: StackGroup) -> str:
    """Such as "rank 2 (gpu01, PID 7718)" or "ranks 0, 1, 3"."""
    first = group.processes[0]
    if len(group.processes) == 1:
        if first.rank is None:
            return f"PID {first.pid} ({first.host})"
        return f"rank {first.rank} ({first.host}, PID {first.pid})"
    if len(group.ranks) == len(group.processes):
        return f"ranks {_ranges(group.ranks)}"
    if len(group.ranks) == 1:
        return f"rank {group.ranks[0]} ({len(group.processes)} processes)"
    if group.ranks:
        return f"ranks {_ranges(group.ranks)} ({len(group.processes)} processes)"
    return "PIDs " + listed([member.pid for member in group.processes], _MOST_NAMED)


def where(group: StackGroup) -> str:
    """The innermost call, and the nearest one in the program's own code."""
    return "  ←  ".join(map(_call, _telling_frames(group))) or _without_frames(group)


def _ranges(numbers: Sequence[int]) -> str:
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    parts: list[str] = []
    for run in runs:
        if len(run) > 2:
            parts.append(f"{run[0]}–{run[-1]}")
        else:
            parts += map(str, run)
    return ", ".join(parts)


def _telling_frames(group: StackGroup) -> Sequence[StackFrame]:
    frames = group.frames
    if group.kind == NATIVE:
        named = [frame for frame in frames if frame.function != NAMELESS]
        return named[:_NATIVE_FRAMES_IN_A_LINE]
    for depth, frame in enumerate(frames):
        if _LIBRARY.search(frame.file or ""):
            continue
        if depth == 0:
            return [frame]
        return [frames[0], frame]
    return frames[:2]


def _location(frame: StackFrame, file: str) -> str:
    if frame.line:
        return f"{file}:{frame.line}"
    return file


def _call(frame: StackFrame) -> str:
    location = _location(frame, os.path.basename(frame.file or ""))
    return f"{frame.function}  {location}".rstrip()


def _doing(thread: Thread) -> str:
    state = thread.state or "state unknown"
    if thread.kernel_wait:
        return f"{state} in {thread.kernel_wait}"
    return state


def _without_frames(group: StackGroup) -> str:
    threads = group.processes[0].threads
    if not threads:
        return f"not read: {group.error}"
    return f"main thread {_doing(threads[0])}"


def _heading(group: StackGroup) -> str:
    if group.job and group.rank_group and group.rank_group != f"job {group.job}":
        return f"job {group.job}, {group.rank_group}"
    if group.job:
        return f"job {group.job}"
    return group.rank_group or "in no job"


def _label(group: StackGroup) -> str:
    return who(group) + _MOVEMENT[group.moved]


def _summary(groups: Sequence[StackGroup], width: int) -> list[Line]:
    label_width = max(width_of(_label(group)) for group in groups)
    place_width = max(width_of(where(group)) for group in groups)
    side_by_side = label_width + place_width + 5 <= width
    several_jobs = len(set(map(_heading, groups))) > 1
    lines: list[Line] = []
    heading = None
    for group in groups:
        if several_jobs and heading != _heading(group):
            heading = _heading(group)
            if lines:
                lines.append([])
            lines += paragraph(heading, width, style=ACCENT)
        if side_by_side:
            lines.append([(f" {fit(_label(group), label_width)}   ", BOLD), (where(group), PLAIN)])
        else:
            lines += paragraph(_label(group), width, style=BOLD)
            lines += paragraph(where(group), width, [(_INDENT, PLAIN)])
    return lines


def _hints(groups: Sequence[StackGroup]) -> list[str]:
    """Hints that differ only in a PID are given once."""
    hints: dict[str, str] = {}
    for group in groups:
        if group.hint:
            hints.setdefault(re.sub(r"\d+", "", group.hint), group.hint)
    return list(hints.values())


def _in_full(group: StackGroup, width: int) -> list[Line]:
    member = group.processes[0]
    if not member.threads:
        return []
    title = who(group)
    if len(group.processes) > 1:
        title += f", as seen in PID {member.pid} ({member.host})"
    lines = [[], *paragraph(title, width, style=BOLD)]
    alike = Counter((thread.name, _doing(thread), thread.frames) for thread in member.threads[1:])
    main = member.threads[0]
    lines += _thread_lines(f"main thread, {_doing(main)}", main.frames, width)
    for (name, doing, frames), count in alike.items():
        title = f"{counted(count, 'thread')} {name or 'with no name'}, {doing}"
        lines += _thread_lines(title, frames, width)
    return lines


def _thread_lines(title: str, frames: Sequence[StackFrame], width: int) -> list[Line]:
    lines: list[Line] = [[(shorten(f"   {title}", width), ACCENT)]]
    for frame in frames:
        line: Line = [(shorten(f" {_INDENT}{frame.function}  ", width), PLAIN)]
        location = _location(frame, frame.file or "")
        lines.append([*line, (_keeping_the_end(location, width - line_width(line)), DIM)])
    return lines


def _keeping_the_end(path: str, width: int) -> str:
    return shorten(path[::-1], width)[::-1]
