"""How much time the graphs span."""

from __future__ import annotations

from collections.abc import Iterable

from gputui.model.finding import Finding

_MINUTE = 60
_HOUR = 3600
_DAY = 86400
SPANS = (
    *(30, _MINUTE, 2 * _MINUTE, 5 * _MINUTE, 10 * _MINUTE, 30 * _MINUTE),
    *(_HOUR, 3 * _HOUR, 6 * _HOUR, 12 * _HOUR, _DAY, 7 * _DAY, 31 * _DAY),
)
# Smaller steps, so that a span which grows by itself leaves less of the graph empty.
_GROWING_SPANS = sorted([*SPANS, 15 * _MINUTE, 20 * _MINUTE, 45 * _MINUTE])
_USUAL_SECONDS = 10 * _MINUTE
# No rule looks further back than this many times the patience before it announces a finding.
_LONGEST_LOOK_BACK = 30


def growing_span(start: float, now: float, findings: Iterable[Finding], patience: float) -> float:
    """Grows with what was seen from `start` on, and further to keep a trouble's start in view."""
    wanted: float = min(now - start, _USUAL_SECONDS)
    for finding in findings:
        if finding.is_trouble and finding.since > start + patience / 4:
            wanted = max(wanted, min(now - finding.since, _LONGEST_LOOK_BACK * patience))
    return next((span for span in _GROWING_SPANS if span >= wanted), SPANS[-1])


def shorter(span: float) -> float:
    return max((other for other in SPANS if other < span), default=SPANS[0])


def longer(span: float, seen: float) -> float:
    if span >= max(seen, _HOUR):
        return span
    return min((other for other in SPANS if other > span), default=span)
