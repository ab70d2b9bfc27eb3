"""What surrounds every page: the header, and the time bar."""

from __future__ import annotations

from gputui.base import units
from gputui.base.text import counted, shorten
from gputui.render.graph import bar
from gputui.render.hosts import host_facts
from gputui.render.line import ACCENT, BOLD, DIM, PLAIN, REVERSE, WARNING, Line, line_width, spread
from gputui.render.scene import MARKS
from gputui.tui.view import View


def header(view: View, width: int) -> Line:
    scene, source = view.scene, view.source
    left: Line = [(f" {source.label} ", REVERSE)] if source.label else []
    names = [source.title] if source.title else []
    if len(scene.whole) == 1 and (scene.query.host or len(source.hosts) < 2):
        names.append(scene.whole[0].host)
        facts = [] if scene.whole[0].error else host_facts(scene.whole[0])
    else:
        waiting, failed = len(source.hosts) - len(view.history.hosts), sum(bool(s.error) for s in scene.whole)
        counts = [counted(len(scene.whole), "host"), counted(len(scene.gpus), "GPU")] if scene.whole else []
        facts = [[(f"  {waiting} connecting", DIM)]] * (waiting > 0) + [[(f"  {failed} failing", WARNING)]] * (
            failed > 0
        )
        facts += [[(f"  {count}", PLAIN)] for count in counts]
    left.append((" " + "  ".join(names), BOLD))
    right: Line = []
    filtered = scene.query.describe(with_jobs=not source.title)
    if filtered:
        right += [(f" filter: {shorten(filtered, max(width // 3, 8))} ", REVERSE), (" ", PLAIN)]
    if view.playhead.is_still and not source.recorded and not source.final_time:
        right += [(" PAUSED ", REVERSE), (" ", PLAIN)]
    if scene.now and line_width(left + right) + 10 <= width:
        right.append((f"{units.time_of_day(scene.now)} ", PLAIN))
    for fact in facts:
        left += fact if line_width(left + fact + right) + 2 <= width else []
    return spread(left, right, width)


def time_bar(view: View, width: int) -> Line:
    history, playhead, source = view.history, view.playhead, view.source
    moment, length = playhead.moment or history.now, max(history.now - history.start, 1e-3)
    if not source.recorded:
        state = f"{units.duration(history.now - moment)} ago"
    else:
        state = (
            f"playing {playhead.speed}x"
            if playhead.playing
            else f"paused {playhead.speed}x"
            if playhead.moment
            else "at the end"
        )
    left: Line = [(f" {units.date_and_time(moment)[: 19 if width > 60 else 0]} ", PLAIN), (f"{state:<13} ", ACCENT)]
    end = f"reading {source.progress:.0%}" if source.progress is not None else f"of {units.duration(length)}"
    right: Line = [(f" {end} ", DIM)]
    cells = max(width - line_width(left + right), 1)
    done, rest = bar((moment - history.start) / length, cells)
    track: Line = [*((cell, ACCENT) for cell in done), *((cell, DIM) for cell in rest)]
    for finding in sorted(view.feed.analysis.ledger.all(), key=lambda finding: finding.rank):
        track[min(max(int((finding.since - history.start) / length * cells), 0), cells - 1)] = MARKS[finding.severity]
    return [*left, *track, *right]
