"""Joins the driver's PIDs with what /proc says about them. This runs on every tick."""

from __future__ import annotations

import time
from collections.abc import Iterable

from gputui.base.background import BackgroundCalls
from gputui.collect.proc.files import user_name
from gputui.collect.proc.holders import has_gpu_open
from gputui.collect.proc.launch import Launch, LaunchReader, ProcessOwner, read_owner
from gputui.collect.proc.stat import BLOCKED, Stat, read_cpu_clock, read_stat, uptime
from gputui.collect.proc.tracked import Fields, KnownProcess, Tracked
from gputui.collect.slow_readings import SlowReadings

_WAIT_SECONDS = 0.25
_STATS_A_SECOND = 40  # where more processes than this run, they take turns
_ASLEEP_SECONDS = 30  # memory can be paged out of a process that does not run
_JUST_ENDED = "it has just ended"
_NOT_VISIBLE = "not visible from here: it is hidden, in another container, or has ended"
_FOREIGN = "this PID belongs to the host, outside this container"
_LASTING = (
    "uid",
    "user",
    "command",
    "job",
    "array_job",
    "container",
    "start_ticks",
    "rank",
    "rank_count",
    "rank_group",
    "notebook",
    "job_name",
    "scheduler",
    "parent_command",
)


class ProcessReader:
    """Each kind of read that can block has its own threads, so that none holds up another."""

    def __init__(self, foreign_pids: bool = False) -> None:
        self.counted_at = 0.0
        self.latest: dict[int, Fields] = {}
        self._foreign_pids = foreign_pids
        self._stat_calls = BackgroundCalls(read_stat)
        self._owner_calls = BackgroundCalls(self._read_owner)
        self._launch_calls = BackgroundCalls(self._read_launch, most_threads=16)
        self._name_calls = BackgroundCalls(user_name, most_threads=4)
        self._launch_reader = LaunchReader()
        self._slow_readings = SlowReadings()
        self._tracked: dict[int, Tracked] = {}
        # Those whose owner, launch or user name is still to be read.
        self._unsettled: set[Tracked] = set()
        self._names: dict[int, str] = {}

    def read(self, pids: Iterable[int], wait_seconds: float = _WAIT_SECONDS) -> dict[int, Fields]:
        """For each PID, the fields of a Process that come from the host. They hold until the next call."""
        listed = dict.fromkeys(pids)
        for pid in self._tracked.keys() - listed.keys():
            self._forget(pid)
        self._read_stats(listed, wait_seconds)
        if self._unsettled:
            self._settle(wait_seconds)
        self._add_slow_readings(wait_seconds)
        self.latest = {pid: self._fields(pid) for pid in listed}
        return self.latest

    def _forget(self, pid: int) -> None:
        if process := self._tracked.pop(pid, None):
            self._unsettled.discard(process)

    def _read_stats(self, listed: dict[int, None], wait_seconds: float) -> None:
        began = time.monotonic()
        for pid, stat in self._stat_calls.gather(self._count_cpu(listed), wait_seconds).items():
            process = self._tracked.get(pid)
            if stat is None or pid not in listed:
                self._forget(pid)
            elif process and process.stat.start_ticks == stat.start_ticks:
                self._update(process, stat, began)
            else:
                self._forget(pid)
                self._tracked[pid] = Tracked(stat)
                self._unsettled.add(self._tracked[pid])
        self.counted_at = time.monotonic()

    def _update(self, process: Tracked, stat: Stat, tick_began: float) -> None:
        if stat.name != process.stat.name:  # it may run another program now
            process.is_current = False
            self._unsettled.add(process)
        if process.counted_at < tick_began:  # some sandboxes have no CPU clocks
            process.count(max(stat.cpu_seconds, process.cpu_seconds), stat.read_at, uptime())
        process.set_stat(stat)

    def _count_cpu(self, listed: Iterable[int]) -> list[int]:
        """Returns the PIDs whose stat file is to be read. One that has not run has not changed."""
        now, seconds_up = time.monotonic(), uptime()
        urgent = []
        changed = []
        for pid in listed:
            process = self._tracked.get(pid)
            cpu_seconds = read_cpu_clock(pid)
            if process is None or cpu_seconds is None or cpu_seconds < process.cpu_seconds:
                urgent.append(pid)  # it is new, has ended, or has passed its PID on
                continue
            process.count(cpu_seconds, now, seconds_up)
            stat = process.stat
            if cpu_seconds != stat.cpu_seconds or now - stat.read_at > _ASLEEP_SECONDS:
                changed.append(pid)
        turns = int(_STATS_A_SECOND * max(now - self.counted_at, 1))
        if len(changed) > turns:
            changed.sort(key=lambda pid: self._tracked[pid].stat.read_at)
        return urgent + changed[:turns]

    def _read_owner(self, process: Tracked) -> ProcessOwner | None:
        """None for a PID that is the host's, and only happens to exist in this container too."""
        pid = process.stat.pid
        if self._foreign_pids and not has_gpu_open(pid):
            return None
        return read_owner(pid)

    def _read_launch(self, process: Tracked) -> Launch:
        assert process.owner
        return self._launch_reader.read(process.stat, process.owner.cgroup)

    def _settle(self, wait_seconds: float) -> None:
        outdated = [process for process in self._unsettled if not process.is_current]
        for process, owner in self._owner_calls.gather(outdated, wait_seconds).items():
            process.set_owner(owner)
        # The command line of a process in state D can block its reader for as long as the process is blocked.
        awake = [process for process in outdated if process.owner and process.stat.state != BLOCKED]
        self._launch_reader = LaunchReader()
        for process, launch in self._launch_calls.gather(awake, wait_seconds).items():
            process.set_launch(launch)
        self._find_leaders()
        self._name_users()

    def _find_leaders(self) -> None:
        """Nothing in a script's own environment says that it has started others."""
        for member in self._tracked.values():
            stat = member.launch.leader
            leader = self._tracked.get(stat.pid) if stat else None
            if (
                stat
                and leader
                and leader.is_current
                and leader.stat.start_ticks == stat.start_ticks
            ):
                leader.lead(member.launch)

    def _name_users(self) -> None:
        uids = {process.fields["uid"] for process in self._unsettled if "uid" in process.fields}
        self._names.update(self._name_calls.gather(uids - self._names.keys(), _WAIT_SECONDS))
        for process in list(self._unsettled):
            name = self._names.get(process.fields.get("uid", -1))
            if name:
                process.fields["user"] = name
            if process.is_foreign or (name and process.is_current):
                self._unsettled.remove(process)

    def _subjects(self) -> list[KnownProcess]:
        subjects = []
        for process in self._tracked.values():
            if process.owner:
                subject = KnownProcess(
                    process.identity, process.stat, process.owner, process.launch
                )
                subjects.append(subject)
        return subjects

    def _add_slow_readings(self, wait_seconds: float) -> None:
        for news in self._slow_readings.tick(self._subjects, wait_seconds):
            for identity, fields in news.items():
                process = self._tracked.get(identity.pid)
                if process and process.identity == identity:
                    process.fields.update(fields)

    def _fields(self, pid: int) -> Fields:
        process = self._tracked.get(pid)
        if process is None:
            # One that ended after the driver listed it keeps its identity, or it would pass for a new process.
            known = self.latest.get(pid, {})
            lasting = {name: known.get(name) for name in _LASTING}
            was_seen = known.get("start_ticks") is not None
            return {**lasting, "error": _JUST_ENDED if was_seen else _NOT_VISIBLE}
        if process.is_foreign:
            return {"error": _FOREIGN}
        return process.fields
