"""Which of the active findings are news."""

from __future__ import annotations

from collections.abc import Iterable

from gputui.model.finding import Finding

_REMEMBERED = 10_000


class NewWarnings:
    """Picks each warning once, and once more if it turns critical. Notes are never picked."""

    def __init__(self) -> None:
        self._told: dict[str, int] = {}  # by id, the gravest rank; the longest unseen come first

    def among(self, active: Iterable[Finding]) -> list[Finding]:
        news = []
        for finding in active:
            if not finding.is_trouble:
                continue
            told_rank = self._told.pop(finding.id, -1)
            self._told[finding.id] = max(told_rank, finding.rank)
            if finding.rank > told_rank:
                news.append(finding)
        while len(self._told) > _REMEMBERED:
            del self._told[next(iter(self._told))]
        return news
