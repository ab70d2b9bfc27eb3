"""Groups of ranks: where each is in its code, and where its time goes."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Union

from gputui.base import units
from gputui.base.text import counted, fit, listed, shorten, width_of
from gputui.model.profile import (
    IDLE,
    INPUT,
    WAITS,
    WORKERS,
    ProfileGroup,
    Share,
    samples_in,
    shortened,
)
from gputui.model.stacks import NAMELESS, NATIVE, StackFrame, StackGroup, Thread, is_own_code
from gputui.render.line import ACCENT, BOLD, DIM, PLAIN, Line, line_width, paragraph

_MOVEMENT = {True: ", moving", False: ", not moving", None: ""}
_MOST_NAMED = 4
_NATIVE_FRAMES_IN_A_LINE = 4
_INDENT = "    "
_MOST_SHARES, _MOST_WORKER_SHARES = 6, 3
_LEAST_SHARE = 0.02
_LEAST_CODE_WIDTH, _AMPLE_CODE_WIDTH = 10, 30

_Group = Union[StackGroup, ProfileGroup]
_Row = list[str]  # a share's percentage and activity, its place, and its code


def stack_lines(groups: Sequence[StackGroup], width: int, full: bool = False) -> list[Line]:
    """`full` adds, below the summary, all the frames and threads of each group's first process."""
    if not groups:
        return [[(" No process to look at.", DIM)]]
    lines = _summary(groups, width)
    lines += _hint_lines(groups, width)
    if full:
        for group in groups:
            lines += _in_full(group, width)
    return lines


def who(group: _Group) -> str:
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
        if not is_own_code(frame.file):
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


def _heading(group: _Group) -> str:
    if group.job and group.rank_group and group.rank_group != f"job {group.job}":
        return f"job {group.job}, {group.rank_group}"
    if group.job:
        return f"job {group.job}"
    return group.rank_group or "in no job"


def _headings(groups: Sequence[_Group], width: int) -> list[list[Line]]:
    """What goes above each group: the name of its job, where there are several and it is the first."""
    names = list(map(_heading, groups))
    headings: list[list[Line]] = []
    for place, name in enumerate(names):
        if len(set(names)) == 1 or name in names[:place]:
            headings.append([])
        else:
            gap: list[Line] = [[]] if place else []
            headings.append(gap + paragraph(name, width, style=ACCENT))
    return headings


def _label(group: StackGroup) -> str:
    return who(group) + _MOVEMENT[group.moved]


def _summary(groups: Sequence[StackGroup], width: int) -> list[Line]:
    label_width = max(width_of(_label(group)) for group in groups)
    place_width = max(width_of(where(group)) for group in groups)
    side_by_side = label_width + place_width + 5 <= width
    lines: list[Line] = []
    for group, heading in zip(groups, _headings(groups, width)):
        lines += heading
        if side_by_side:
            lines.append([(f" {fit(_label(group), label_width)}   ", BOLD), (where(group), PLAIN)])
        else:
            lines += paragraph(_label(group), width, style=BOLD)
            lines += paragraph(where(group), width, [(_INDENT, PLAIN)])
    return lines


def _hint_lines(groups: Sequence[_Group], width: int) -> list[Line]:
    """Hints that differ only in a PID are given once."""
    hints: dict[str, str] = {}
    for group in groups:
        if group.hint:
            hints.setdefault(re.sub(r"\d+", "", group.hint), group.hint)
    return [line for hint in hints.values() for line in ([], *paragraph(hint, width, style=DIM))]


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


def profile_lines(
    groups: Sequence[ProfileGroup], code: Mapping[tuple[str, str, int], str], width: int
) -> list[Line]:
    """`code` has the text of lines, by host, file and number."""
    lines: list[Line] = []
    for group, heading in zip(groups, _headings(groups, width)):
        lines += heading or ([[]] if lines else [])
        if group.error:
            lines += paragraph(f"{who(group)}, not read: {group.error}", width, style=BOLD)
            continue
        basis = f"{counted(group.samples, 'sample')} over {units.duration(group.seconds)}"
        lines += paragraph(basis, width, [(f" {shorten(who(group), width // 2)}  ", BOLD)], DIM)
        lines += _share_lines(group, code, width)
    return lines + _hint_lines(groups, width)


def _share_lines(
    group: ProfileGroup, code: Mapping[tuple[str, str, int], str], width: int
) -> list[Line]:
    def row(share: Share, total: int, indent: str, activity: str) -> _Row:
        place = f"{share.function}  {share.location}".rstrip() if share.function else ""
        if not place and share.kind != IDLE and not group.hint:
            place = "other lines"
        text = code.get((group.processes[0].host, share.file or "", share.line or 0), "")
        return [f"{indent}{share.samples / total:5.0%}  {activity}", place, text]

    shares = _notable(group.shares, _MOST_SHARES)
    rows = [row(share, group.samples, " ", share.activity_and_wait) for share in shares]
    worker_rows = []
    for share in _notable(group.worker_shares, _MOST_WORKER_SHARES):
        activity = share.activity
        if share.kind == INPUT:  # they make it, and do not wait for it
            activity = WAITS.get(share.waits_on or "", "preparing input")
        worker_rows.append(row(share, group.worker_samples, " " * 8, activity))
    lines = _aligned(rows + worker_rows, width)
    if worker_rows:
        whose = "its" if len(group.processes) == 1 else "their"
        title = f"{whose} {counted(group.worker_count, 'worker')}"
        title += f", {counted(group.worker_samples, 'sample')}:"
        block = [[(shorten(" " * 8 + title, width), DIM)], *lines[len(rows) :]]
        del lines[len(rows) :]
        # Below the line that waits for them, if one does.
        waiting = (place for place, share in enumerate(shares) if share.waits_on == WORKERS)
        after = next(waiting, len(shares)) + 1
        lines[after:after] = block
    return lines


def _notable(shares: Sequence[Share], most: int) -> list[Share]:
    least = samples_in(shares) * _LEAST_SHARE
    large = sum(share.samples >= least for share in shares)
    return [share for share in shortened(shares, min(large, most)) if share.samples >= least]


def _aligned(rows: Sequence[_Row], width: int) -> list[Line]:
    """Where there is little room, the code gives way first, and then the start of the place."""
    first_width = max((width_of(row[0]) for row in rows), default=0)
    place_width = max((width_of(row[1]) for row in rows), default=0)
    place_width = max(min(place_width, width - first_width - 3), 1)
    is_roomy = width - first_width - place_width - 6 >= _AMPLE_CODE_WIDTH
    lines = []
    for first, place, text in rows:
        place = _keeping_the_end(place, place_width)
        line = [(shorten(f"{fit(first, first_width)}   {place}".rstrip(), width), PLAIN)]
        gap = " " * (3 + (place_width - width_of(place) if is_roomy else 0))
        room = width - line_width(line) - len(gap)
        if text and room >= _LEAST_CODE_WIDTH:
            line.append((gap + shorten(text, room), DIM))
        lines.append(line)
    return lines
