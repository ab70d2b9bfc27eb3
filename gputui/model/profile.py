"""Where a process spent its time over some seconds. Field names are the JSON keys.

A profile names functions, files and lines, and never holds the text of a program.
"""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple, Optional

from msgspec import Meta, Struct
from msgspec.structs import replace

from gputui.model import thresholds
from gputui.model.process import Process
from gputui.model.types import Whole

# The kinds of time. Only a worker is IDLE, and UNKNOWN is what neither frames nor source explain.
INPUT, COPYING, RANKS, GPU, SAVING = "input", "copying", "ranks", "gpu", "saving"
COMPILING, LAUNCHING, OWN_PYTHON = "compiling", "launching", "python"
IDLE, UNKNOWN = "idle", "unknown"
# What a thread waits on, where it does not run.
WORKERS, NETWORK, DISK, SLEEP, SIGNAL = "workers", "network", "disk", "sleep", "signal"

_ACTIVITIES = {
    INPUT: "waiting for input",
    COPYING: "copying to the GPU",
    RANKS: "waiting for other ranks",
    GPU: "waiting for the GPU",
    SAVING: "saving",
    COMPILING: "compiling",
    LAUNCHING: "launching kernels",
    OWN_PYTHON: "running its own Python",
    IDLE: "waiting for work",
}
WAITS = {
    NETWORK: "waiting for the network",
    DISK: "waiting for a disk",
    SLEEP: "asleep",
    SIGNAL: "stopped",
}

Seconds = Annotated[float, Meta(ge=0, le=2**32)]


class Share(Struct, frozen=True, gc=False):
    """The samples of one kind at one line. With no function, those of all its minor lines."""

    kind: str
    samples: Whole
    function: Optional[str] = None  # with no file, the kernel's
    file: Optional[str] = None
    line: Optional[int] = None
    waits_on: Optional[str] = None

    @property
    def activity(self) -> str:
        if self.waits_on == SIGNAL or self.kind in (OWN_PYTHON, UNKNOWN):
            return WAITS.get(self.waits_on or "") or _ACTIVITIES.get(self.kind, "running")
        return _ACTIVITIES.get(self.kind, self.kind)

    @property
    def activity_and_wait(self) -> str:
        """As in "saving (disk)"."""
        wait = WAITS.get(self.waits_on or "", self.activity)
        if wait == self.activity:
            return wait
        return f"{self.activity} ({wait.rpartition(' ')[2]})"

    @property
    def location(self) -> str:
        """As in "train.py:61"."""
        name = os.path.basename(self.file or "")
        return f"{name}:{self.line}" if self.line else name

    @property
    def place(self) -> tuple[str | None, str | None, int | None]:
        return self.function, self.file, self.line


Shares = tuple[Share, ...]  # the largest first


class Profile(Struct, frozen=True, gc=False):
    pid: int
    seconds: Seconds = 0
    shares: Shares = ()
    worker_count: Whole = 0  # of those that were sampled, and work for it
    worker_shares: Shares = ()
    hint: Optional[str] = None  # why there are no frames, and what would give them
    error: Optional[str] = None  # why there is nothing at all
    age_seconds: Seconds = 0  # from its start to the snapshot that carries it


class Profiled(NamedTuple):
    host: str
    process: Process
    profile: Profile


class ProfiledProcess(Struct, frozen=True, gc=False):
    host: str
    pid: int
    rank: Optional[int]


class ProfileGroup(Struct, frozen=True, gc=False, kw_only=True):
    """Processes of one job that spend their time alike. Samples and workers are summed over them."""

    job: Optional[str]
    rank_group: Optional[str]
    ranks: tuple[int, ...]
    processes: tuple[ProfiledProcess, ...]
    seconds: float
    samples: Whole
    shares: Shares
    worker_count: Whole
    worker_samples: Whole
    worker_shares: Shares
    hint: Optional[str]
    error: Optional[str]


def samples_in(shares: Iterable[Share]) -> int:
    return sum(share.samples for share in shares)


def added(shares: Iterable[Share]) -> Shares:
    counts: Counter[Share] = Counter()
    for share in shares:
        counts[replace(share, samples=0)] += share.samples
    return tuple(replace(share, samples=count) for share, count in counts.most_common() if count)


def shortened(shares: Sequence[Share], most: int) -> Shares:
    """Past the first `most`, lines lose their names, so that each kind keeps its total."""
    minor = [Share(each.kind, each.samples, waits_on=each.waits_on) for each in shares[most:]]
    return added([*shares[:most], *minor])


def fractions(shares: Sequence[Share]) -> dict[object, float]:
    """Of all the samples: by activity, and by the place of each named line."""
    total = samples_in(shares)
    found: dict[object, float] = {}
    for share in shares:
        for key in (share.activity, share.place) if share.function else (share.activity,):
            found[key] = found.get(key, 0) + share.samples / (total or 1)
    return found


def difference(one: Sequence[Share], other: Sequence[Share]) -> float:
    """The largest, in the fraction of any one activity or line."""
    ours, theirs = fractions(one), fractions(other)
    return max((abs(ours.get(key, 0) - theirs.get(key, 0)) for key in {*ours, *theirs}), default=0)


def profile_groups(profiled: Iterable[Profiled]) -> list[ProfileGroup]:
    """Job by job, the odd ones first. The profiles of one process are added up."""
    by_process: dict[tuple[str, int], list[Profiled]] = {}
    for each in sorted(profiled, key=_in_rank_order):
        by_process.setdefault((each.host, each.process.pid), []).append(each)
    groups: list[ProfileGroup] = []
    for alone in map(_alone, by_process.values()):
        for place, group in enumerate(groups):
            if _are_alike(group, alone):
                groups[place] = _together(group, alone)
                break
        else:
            groups.append(alone)
    return sorted(groups, key=_odd_ones_first)


def _in_rank_order(each: Profiled) -> tuple[bool, int, str, int]:
    process = each.process
    return process.rank is None, process.rank or 0, each.host, process.pid


def _alone(of_one_process: list[Profiled]) -> ProfileGroup:
    host, process, latest = of_one_process[-1]
    profiles = [each.profile for each in of_one_process]
    shares = added(share for profile in profiles for share in profile.shares)
    worker_shares = added(share for profile in profiles for share in profile.worker_shares)
    return ProfileGroup(
        job=process.job,
        rank_group=process.rank_group,
        ranks=() if process.rank is None else (process.rank,),
        processes=(ProfiledProcess(host, process.pid, process.rank),),
        seconds=round(sum(profile.seconds for profile in profiles), 1),
        samples=samples_in(shares),
        shares=shares,
        worker_count=max(profile.worker_count for profile in profiles),
        worker_samples=samples_in(worker_shares),
        worker_shares=worker_shares,
        hint=latest.hint,
        error=None if shares else latest.error or "it gave no samples",
    )


def _are_alike(one: ProfileGroup, other: ProfileGroup) -> bool:
    if (one.job, one.rank_group, one.error) != (other.job, other.rank_group, other.error):
        return False
    if one.error:
        return True
    widest_deviation = math.sqrt(1 / one.samples + 1 / other.samples) / 2
    by_chance = thresholds.ALIKE_DEVIATIONS * widest_deviation
    most = min(max(thresholds.ALIKE_DIFFERENCE, by_chance), thresholds.UNLIKE_DIFFERENCE)
    return difference(one.shares, other.shares) < most


def _together(one: ProfileGroup, other: ProfileGroup) -> ProfileGroup:
    return replace(
        one,
        ranks=tuple(sorted({*one.ranks, *other.ranks})),
        processes=one.processes + other.processes,
        seconds=max(one.seconds, other.seconds),
        samples=one.samples + other.samples,
        shares=added(one.shares + other.shares),
        worker_count=one.worker_count + other.worker_count,
        worker_samples=one.worker_samples + other.worker_samples,
        worker_shares=added(one.worker_shares + other.worker_shares),
    )


def _odd_ones_first(group: ProfileGroup) -> tuple[str, str, bool, int, float]:
    """Of groups of one size, those that keep to their GPUs and each other are the ones that wait."""
    in_step = samples_in(each for each in group.shares if each.kind in (RANKS, GPU, LAUNCHING))
    launch = group.job or "", group.rank_group or ""
    return *launch, bool(group.error), len(group.processes), in_step / (group.samples or 1)
