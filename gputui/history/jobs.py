"""What has been seen of each job, across its hosts."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter
from typing import TYPE_CHECKING

from gputui.history import moment
from gputui.history.activity import Activity
from gputui.history.grouping import JobKey, Role, is_scheduled, job_name, role_of
from gputui.history.progress import Progress
from gputui.history.seats import Seat
from gputui.history.totals import Times
from gputui.history.tracks import ProcessTrack
from gputui.model import thresholds
from gputui.model.metrics import MEMORY

if TYPE_CHECKING:
    from gputui.history.hosts import HostHistory

# At each mark, so that the rank that the others wait for now outweighs one that they waited for earlier.
_BLAME_KEPT = 0.9
# Hosts' samples arrive a little apart, and their clocks differ.
_LATE_SECONDS = 30


class JobTrack:
    def __init__(self, key: JobKey, now: float, patience: float) -> None:
        self.key = key
        self.name = "unlisted processes" if key.tie == "gpus" else key.name
        self.role = Role.BATCH
        self.first_seen = self.last_seen = now
        self.has_ended = False
        self.seats: list[Seat] = []
        self.vacant: list[Seat] = []
        # Those whose processes ended while the others went on.
        self.departed: dict[tuple[str, int], Seat] = {}
        self.processes: list[ProcessTrack] = []  # each once, on however many GPUs it is
        self.progress = Progress(now, patience)
        self.pacer: HostHistory | None = None  # the host whose samples advance it
        self._earlier_times: Times = Times()
        self._seatings: dict[HostHistory, list[tuple[Seat, list[ProcessTrack]]]] = {}
        self._patience = patience
        self._is_in_step = False
        self.was_there_at_first = False

    @property
    def id(self) -> str | None:
        """The scheduler's number for it."""
        if self.key.tie == "scheduler" and is_scheduled(self.key.name):
            return self.key.name
        return None

    @property
    def times(self) -> Times:
        """Over all its runs."""
        progress = self.progress
        if progress.began_at is None and self.seats and self.is_young():
            return self._earlier_times.plus(Times(starting=progress.times.total))
        return self._earlier_times.plus(progress.times)

    def known(self, field: str) -> list[float]:
        """That field of each of its processes in which it is known."""
        values = map(attrgetter(f"process.{field}"), self.processes)
        return [value for value in values if value is not None]

    def is_young(self) -> bool:
        """Whether it may still be setting itself up."""
        age = min(self.known("running_seconds"), default=None)
        if age is not None and age < thresholds.YOUNG_PATIENCES * self._patience:
            return True
        if age is not None and self.was_there_at_first:
            return False
        seen_seconds = self.last_seen - self.progress.first_seen
        return seen_seconds < thresholds.NEW_ON_THE_GPU_PATIENCES * self._patience

    def is_breaking_up(self) -> bool:
        """Ranks end a moment apart, and the last of them are not the job."""
        recently = self.last_seen - self._patience
        return any(seat.last_seen > recently for seat in self.departed.values())

    def is_loading(self) -> bool:
        recently = self.last_seen - self._patience / 4
        if self.processes:
            return any(track.grew_at > recently for track in self.processes)
        for seat in self.seats:
            before = seat.track.series.at(MEMORY, recently)
            if before and before[1] * 1.01 < (seat.memory_bytes or 0):
                return True
        return False

    def reseat(self, host: HostHistory, seats: list[Seat]) -> None:
        """Replaces the job's seats on one host."""
        seating = [(seat, seat.processes) for seat in seats]
        if seating and seating == self._seatings.get(host) and host is not self.pacer:
            return  # what follows covers the whole job, so a job on many hosts leaves it to one
        self._seatings[host] = seating
        now = float(host.snapshot.time)
        earlier_seats, earlier_processes = self.seats, self.processes
        self._replace_seats(host, seats)
        if not self.seats and not self.vacant:
            self.has_ended = True
            return
        self._take_stock()
        all_left = not self.seats
        if earlier_processes:
            all_left = all(track.ended for track in earlier_processes)
        if earlier_seats and all_left and self.progress.began_at is not None:
            self._start_anew(now)
        elif earlier_seats != self.seats:
            self._note_departures(earlier_seats)
        if host.samples <= 1 and now - self.first_seen < _LATE_SECONDS:
            self.was_there_at_first = True
        progress = self.progress
        progress.is_meant_to_work = self.role is Role.BATCH
        progress.has_peers = len(self.seats) > 1 or max(self.known("rank_count"), default=0) > 1
        if progress.began_at is None and now - progress.first_seen < self._patience / 2:
            progress.is_seen_from_start = self.is_young()

    def resume(self, now: float) -> None:
        """A scheduler's job is the same job after a time with nothing on its GPUs."""
        self._start_anew(now)
        self.has_ended = False
        self.last_seen = now
        self.processes = []

    def advance(self, host: HostHistory) -> None:
        """Takes the latest sample of each of its GPUs, if it is this host's turn to ask."""
        snapshot = host.snapshot
        now, gap_seconds = float(snapshot.time), snapshot.gap_seconds
        span = now - self.last_seen
        if self.pacer is not host and self.pacer is not None and span < gap_seconds / 2:
            return
        if span > gap_seconds or span < 0:
            span = 0
        self.pacer = host
        self.last_seen = now
        progress = self.progress
        present = self._read(now, now - max(gap_seconds, _LATE_SECONDS))
        is_starting = progress.began_at is None
        progress.add(now, span, present, is_starting and self.is_loading())
        for seat in present.laggards:
            seat.waited_for += span * present.lost_share
        if progress.account.mark(now):
            for seat in self.seats:
                seat.waited_for *= _BLAME_KEPT
        if is_starting:
            self._show_start_up()

    def processes_on(self, host: HostHistory) -> list[ProcessTrack]:
        """Each once, and without those that have ended."""
        by_pid: dict[int, ProcessTrack] = {}
        for seat in self.places_on(host):
            for track in seat.processes:
                by_pid.setdefault(track.process.pid, track)
        return [track for track in by_pid.values() if not track.ended]

    def places_on(self, host: HostHistory) -> list[Seat]:
        return [seat for seat, _ in self._seatings.get(host, ())]

    def seats_that(self, activity: Activity) -> list[Seat]:
        return [seat for seat in self.seats if seat.activity is activity]

    def places(self) -> Iterator[Seat]:
        yield from self.seats
        yield from self.vacant

    def _read(self, now: float, fresh_after: float) -> moment.Moment:
        if not self.seats:
            is_idle = all(seat.track.measured is not Activity.UNKNOWN for seat in self.vacant)
            return moment.IDLE if is_idle else moment.UNKNOWN
        seats = self.seats
        if seats[0].host is not seats[-1].host:
            seats = [seat for seat in seats if seat.track.last_seen >= fresh_after]
        began_at = self.progress.began_at or 0
        used_after = max(now - self._patience * thresholds.WINDOW_PATIENCES, began_at)
        return moment.read_moment(seats, now, min(used_after, now - 1e-3), self._is_in_step)

    def _show_start_up(self) -> None:
        if self.progress.began_at is not None or not self.is_young():
            return
        for seat in self.seats:
            is_known = seat.activity is not Activity.UNKNOWN
            is_light = is_known and seat.load < thresholds.LOADED_PERCENT
            if is_light and not seat.neighbours:
                seat.track.activity = Activity.STARTING

    def _replace_seats(self, host: HostHistory, seats: list[Seat]) -> None:
        elsewhere = [seat for seat in self.places() if seat.host is not host]
        self.seats, self.vacant = [], []
        for seat in sorted([*elsewhere, *seats], key=attrgetter("place")):
            if seat.is_vacant:
                self.vacant.append(seat)
            else:
                self.seats.append(seat)

    def _take_stock(self) -> None:
        by_pid: dict[tuple[str, int], ProcessTrack] = {}
        for seat in self.seats:
            host = seat.host.snapshot.host
            for track in seat.processes:
                by_pid.setdefault((host, track.process.pid), track)
        processes = list(by_pid.values())
        has_settled = self.last_seen - self.progress.first_seen > self._patience
        if has_settled and processes and processes == self.processes:
            return
        self.processes = processes
        roles = {role_of(track.process) for track in processes}
        self.role = min(roles, key=list(Role).index, default=Role.BATCH)
        programs = {track.process.program for track in processes}
        self._is_in_step = self.key.tie != "command" and len(programs) <= 1 and len(self.seats) > 1
        if processes and self.key.tie != "gpus":
            self.name = job_name(processes[0].process)

    def _note_departures(self, before: list[Seat]) -> None:
        present = set(self.seats)
        for seat in before:
            if seat not in present and all(track.ended for track in seat.processes):
                self.departed[seat.place] = seat
        for seat in self.seats:
            self.departed.pop(seat.place, None)

    def _start_anew(self, now: float) -> None:
        self._earlier_times = self._earlier_times.plus(self.progress.times)
        self.progress = Progress(now, self._patience)
        self.departed = {}
        self.was_there_at_first = False
