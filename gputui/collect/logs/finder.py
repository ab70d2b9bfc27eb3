"""Finds the files in which a process's output ends up, however it was started.

It tries the process's own output, the programs that read its pipe, its ancestors, the job's srun,
and last the path that Slurm gives. A pipe or a terminal is never opened.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct

from gputui.base.text import clean
from gputui.collect.logs.file import LogFile, NoLog
from gputui.collect.proc.files import environment_of, numbers_in, read_link, uid_of
from gputui.collect.proc.stat import BLOCKED, ancestors, read_stat
from gputui.slurm import facts, srun

OUTPUT, ERROR = 1, 2
_NAMES = {OUTPUT: "standard output", ERROR: "standard error"}
_LONGEST_PIPELINE = 8


class LogPlace(Struct, frozen=True):
    """Where a log can be reached: a descriptor under /proc, or the path that Slurm gave."""

    path: str
    uid: int  # of the process whose log it is
    is_descriptor: bool = True

    def open(self) -> LogFile:
        """Its owner chooses where this leads, and must not be able to put just any file on root's screen."""
        file = LogFile(self.path)
        is_theirs = file.status.st_uid == self.uid
        is_public = self.is_descriptor and file.status.st_mode & stat.S_IROTH
        if is_theirs or is_public or self.uid == os.getuid():
            return file
        raise NoLog(f"{file.path} does not belong to the owner of the process")


class Logs(Struct, frozen=True):
    output: LogFile | None
    error: LogFile | None  # only if it is another file
    reasons: dict[int, str]  # for each stream whose file was not found

    @property
    def files(self) -> list[LogFile]:
        return list(filter(None, [self.output, self.error]))


def find_logs(pid: int, job: str | None = None) -> Logs:
    """Can block on a file system, and with a Slurm job's number on the controller. The files close when dropped."""
    finder = LogFinder()
    places = {}
    reasons = {}
    for stream in (OUTPUT, ERROR):
        try:
            places[stream] = finder.find(pid, stream, job)
        except (NoLog, OSError) as error:
            reasons[stream] = reason_for(error)
    return open_logs(places, reasons)


def find_logs_of_launcher(task_environment: Mapping[str, str]) -> Logs | None:
    """For a task of ours on another host, whose srun runs on this one."""
    places, reasons = streams_of_launcher(task_environment)
    return open_logs(places, reasons) if places or reasons else None


def streams_of_launcher(
    task_environment: Mapping[str, str],
) -> tuple[dict[int, LogPlace], dict[int, str]]:
    """Where each is written, or why it has no file. Both are empty if its srun is not here."""
    finder = LogFinder()
    uid = os.getuid()
    launcher = srun.launcher_of(task_environment, finder.sruns_of(uid))
    if launcher is None:
        return {}, {}
    places = {}
    reasons = {}
    for stream in (OUTPUT, ERROR):
        if place := finder.written_by_srun(launcher, stream, uid):
            places[stream] = place
        else:
            target = clean(read_link(_link(launcher, stream)))
            reasons[stream] = f"srun passes its {_NAMES[stream]} to {target}, which is not a file"
    return places, reasons


def open_logs(places: dict[int, LogPlace], reasons: dict[int, str]) -> Logs:
    files = {}
    for stream, place in places.items():
        try:
            files[stream] = place.open()
        except (NoLog, OSError) as error:
            reasons[stream] = reason_for(error)
    if len(files) == 2 and files[OUTPUT].is_same_file(files[ERROR]):
        del files[ERROR]
    return Logs(files.get(OUTPUT), files.get(ERROR), reasons)


def reason_for(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"not readable: {(error.strerror or 'unknown error').lower()}"
    return str(error)


def _link(pid: int, descriptor: int) -> str:
    return f"/proc/{pid}/fd/{descriptor}"


def _writes_to_a_file(link: str) -> bool:
    try:
        is_open_for_writing = os.lstat(link).st_mode & stat.S_IWUSR
        return bool(is_open_for_writing) and stat.S_ISREG(os.stat(link).st_mode)
    except OSError:
        return False


def _files_opened_by(pid: int) -> list[str]:
    """For writing, in order. Those that it only inherited, such as a lock, are left out."""
    process = read_stat(pid)
    links = []
    for descriptor in numbers_in(f"/proc/{pid}/fd"):
        link = _link(pid, descriptor)
        is_inherited = process and read_link(_link(process.parent, descriptor)) == read_link(link)
        if descriptor > ERROR and not is_inherited and _writes_to_a_file(link):
            links.append(link)
    return links


def _is_passed_on(pid: int, link: str) -> bool:
    """Whether another program takes what is written here. mpirun reads its ranks through terminals."""
    status = os.stat(link)
    if stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode):
        return True
    process = read_stat(pid)
    is_own_terminal = process is not None and process.terminal == status.st_rdev
    return read_link(link).startswith("/dev/pts/") and not is_own_terminal


class LogFinder:
    """For one round of searches, which share at most one look at all processes."""

    def __init__(self) -> None:
        self._destinations: dict[tuple[str, int, int, str | None], LogPlace | None] = {}

    def find(self, pid: int, stream: int, job: str | None, may_ask_slurm: bool = True) -> LogPlace:
        """Raises NoLog or OSError."""
        link = _link(pid, stream)
        target = clean(os.readlink(link))
        uid = uid_of(pid)
        if uid is None:
            raise NoLog("it has ended")
        if _writes_to_a_file(link):
            return LogPlace(link, uid)
        nowhere = f"its {_NAMES[stream]} is not a file ({target})"
        if not _is_passed_on(pid, link):
            raise NoLog(nowhere)
        key = (target, stream, uid, job)  # ranks often share one pipe
        if key not in self._destinations:
            found = self._follow(pid, stream, uid) or self._through_srun(pid, job, stream, uid)
            self._destinations[key] = found
        if place := self._destinations[key]:
            return place
        if job and may_ask_slurm:
            return _named_by_slurm(job, stream, uid, nowhere)
        raise NoLog(f"{nowhere}, and what reads it writes to none")

    def _follow(self, pid: int, stream: int, uid: int) -> LogPlace | None:
        """A launcher passes on its children's output as its own."""
        for writer in [pid, *ancestors(pid)]:
            if writer == 1 or uid_of(writer) != uid:
                break
            link = _link(writer, stream)
            if place := self._end_of_pipeline(link, uid):
                return place
            if not read_link(link) or not _is_passed_on(writer, link):
                break
        return None

    def _end_of_pipeline(self, link: str, uid: int) -> LogPlace | None:
        for _ in range(_LONGEST_PIPELINE):
            if _writes_to_a_file(link):
                return LogPlace(link, uid)
            reader = self._reader_of(link, uid)
            if reader is None:
                return None
            if files := _files_opened_by(reader):
                return LogPlace(files[0], uid)  # as tee does
            link = _link(reader, OUTPUT)
        return None

    def _reader_of(self, link: str, uid: int) -> int | None:
        try:
            if not stat.S_ISFIFO(os.stat(link).st_mode):
                return None
        except OSError:
            return None
        readers = self._readers.get(read_link(link), [])
        for reader in reversed(readers):  # a shell comes before what it runs
            if uid_of(reader) == uid:
                return reader
        return None

    def _through_srun(self, task: int, job: str | None, stream: int, uid: int) -> LogPlace | None:
        """If the task's srun runs on this host, it shows where the output goes."""
        if job is None:
            return None
        sruns = self.sruns_of(uid)
        process = read_stat(task)
        cluster = None  # a host may serve several, which number their jobs alike
        if sruns and process and process.state != BLOCKED:
            environment = environment_of(task)
            cluster = environment.get("SLURM_CLUSTER_NAME")
            launcher = srun.launcher_of(environment, sruns)
            if launcher:
                return self.written_by_srun(launcher, stream, uid)
        # Otherwise it is one of the job script's, which will do if they all write to one file.
        places = {}
        for pid in sruns:
            its = environment_of(pid)
            is_of_its_cluster = cluster in (None, its.get("SLURM_CLUSTER_NAME", cluster))
            if is_of_its_cluster and its.get("SLURM_JOB_ID") == job:
                place = self.written_by_srun(pid, stream, uid)
                places[place and read_link(place.path)] = place
        if len(places) != 1:
            return None
        return places.popitem()[1]

    def written_by_srun(self, pid: int, stream: int, uid: int) -> LogPlace | None:
        """It opens the file of --output and then that of --error, or else prints what its tasks do."""
        files = _files_opened_by(pid)
        if not files:
            return self._follow(pid, stream, uid)
        if stream == OUTPUT:
            return LogPlace(files[0], uid)
        return LogPlace(files[-1], uid)

    def sruns_of(self, uid: int) -> list[int]:
        return [pid for pid in self._sruns if uid_of(pid) == uid]

    @cached_property
    def _pids(self) -> list[int]:
        return numbers_in("/proc")

    @cached_property
    def _readers(self) -> dict[str, list[int]]:
        """By their standard input."""
        readers: dict[str, list[int]] = {}
        for pid in self._pids:
            readers.setdefault(read_link(_link(pid, 0)), []).append(pid)
        return readers

    @cached_property
    def _sruns(self) -> list[int]:
        return srun.sruns_among(self._pids)


def _named_by_slurm(job: str, stream: int, uid: int, nowhere: str) -> LogPlace:
    reply = facts.ask(job)
    if reply.facts is None and reply.error:
        raise NoLog(f"{nowhere}, and {reply.error}")
    if reply.facts is None or not reply.facts.stdout:
        advice = "look where its srun was started"
        raise NoLog(f"{nowhere}, and Slurm names none for job {job}: {advice}")
    path = reply.facts.stdout
    if stream == ERROR:
        path = reply.facts.stderr or path
    if not os.path.isfile(path):
        raise NoLog(f"{nowhere}, and Slurm's {clean(path)} is not a file on this host")
    return LogPlace(path, uid, is_descriptor=False)
