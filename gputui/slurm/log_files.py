"""The files into which a batch job printed. Before release 24.05, accounting stores no path."""

from __future__ import annotations

import math
import os
import re
import shlex
import stat
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from gputui.slurm.accounting import JobRecord

_FLAGS = {"-o": "out", "--output": "out", "--out": "out", "-e": "err", "--error": "err"}
_PLACEHOLDER = re.compile(r"%(\d{0,2})(.)")
_NO_INDEX = "4294967294"  # what %a becomes outside an array
_LOG_NAME = re.compile(r"\.(out|err|log|txt|stdout|stderr|[oe]\d*)$")
_CLOCK_SLACK_SECONDS = 60  # between Slurm and a file server
_FLUSH_SECONDS = 5
_KILL_WAIT_SECONDS = 30  # Slurm's default, between SIGTERM and SIGKILL
_SCRIPT_BYTES = 64 * 1024
_MOST_NAMES = 20_000
_MOST_FILES = 4


def log_files(job: JobRecord) -> list[str]:
    """Only those that are there, and still hold this job's output. It blocks if a mount hangs."""
    if not job.is_batch or job.start is None or job.is_later_component:
        return []
    if job.stdout:
        return _own_files(job, _stored_patterns(job))
    named = _patterns_of_submission(job.submit_line or "", job.folder)
    patterns = [named.get("out", _default_pattern(job)), named.get("err")]
    return _own_files(job, patterns) or _files_named_after(job)


def _default_pattern(job: JobRecord) -> str:
    return "slurm-%A_%a.out" if job.array_id else "slurm-%j.out"


def _stored_patterns(job: JobRecord) -> list[str | None]:
    patterns = [job.stdout, job.stderr]
    if job.stdout == os.path.join(job.folder, f"slurm-{job.number}.out"):
        patterns.append(_default_pattern(job))  # older squeues get an array's default wrong
    return patterns


@lru_cache(maxsize=64)
def _patterns_of_submission(submit_line: str, folder: str) -> dict[str, str]:
    """From sbatch's flags, and under them its script's #SBATCH lines as they are today."""
    words = submit_line.partition(" --wrap")[0].split()
    for place, word in enumerate(words[1:], 1):
        script = _script(os.path.join(folder, word))
        if script:
            return {**_patterns_in(_directives(script)), **_patterns_in(words[:place])}
    return _patterns_in(words)


def _script(path: str) -> str | None:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                start = file.read(_SCRIPT_BYTES)
            return os.fsdecode(start) if start.startswith(b"#!") else None
    return None


def _directives(script: str) -> list[str]:
    words = []
    for line in re.findall(r"^#SBATCH\s(.*)", script, re.MULTILINE):
        with suppress(ValueError):
            words += shlex.split(line, comments=True)
    return words


def _patterns_in(words: list[str]) -> dict[str, str]:
    patterns = {}
    for word, following in zip(words, [*words[1:], ""]):
        flag, value = word[:2], word[2:]
        if flag == "--":
            flag, _, value = word.partition("=")
        if flag in _FLAGS:
            patterns[_FLAGS[flag]] = value or following
    return patterns


def _own_files(job: JobRecord, patterns: list[str | None]) -> list[str]:
    paths = []
    for pattern in filter(None, patterns):
        letters = {letter for _, letter in _PLACEHOLDER.findall(pattern)}
        has_number = bool(letters & set("jJ")) or job.number in pattern
        if job.array_id and not has_number and "a" not in letters:
            continue  # all the elements wrote into it
        path = os.path.join(job.folder, _filled_in(pattern, job))
        if _is_own(path, job, may_be_reused=not has_number and "A" not in letters):
            paths.append(path)
    return list(dict.fromkeys(paths))


def _filled_in(pattern: str, job: JobRecord) -> str:
    if "\\" in pattern:
        return pattern.replace("\\", "")
    index = job.id.partition("_")[2] or _NO_INDEX
    numbers = {"j": job.number, "J": job.number, "A": job.array_id or job.number, "a": index}
    numbers |= {"b": index[-1], "n": "0", "t": "0"}
    first_node = re.sub(r"\[(\d+)[^\]]*\]", r"\1", job.nodes or "").split(",")[0].split(".")[0]
    words = {"x": job.name, "u": job.user, "N": first_node, "s": "batch", "%": "%"}

    def value(found: re.Match[str]) -> str:
        width, letter = found.groups()
        if letter in numbers:
            return numbers[letter].zfill(min(int(width or 0), 10))
        return words.get(letter, found[0])

    return _PLACEHOLDER.sub(value, pattern)


def _is_own(path: str, job: JobRecord, may_be_reused: bool) -> bool:
    """A later job overwrites a file such as train.log, and its error is not this job's."""
    try:
        status = os.stat(path)
    except OSError:
        return False
    if job.uid not in (status.st_uid, os.getuid()):
        return False  # or its owner could put any file on root's screen
    earliest, latest = (job.start or 0) - _CLOCK_SLACK_SECONDS, math.inf
    if may_be_reused and job.end:
        was_stopped = job.state not in ("COMPLETED", "FAILED")
        last_write = job.last_step_end or job.end + was_stopped * _KILL_WAIT_SECONDS
        latest = last_write + _FLUSH_SECONDS
    return stat.S_ISREG(status.st_mode) and earliest <= status.st_mtime <= latest


def _files_named_after(job: JobRecord) -> list[str]:
    """Such as train-123.err or logs/123_4.out."""
    names = [job.id.replace("_", "[-_.]0*").removesuffix("+0")]
    if job.number != job.array_id:  # which every element's log may have in its name
        names.append(job.number)
    has_id = re.compile(rf"(?<!\d)0*({'|'.join(names)})(?!\d)")
    paths = [path for path in _possible_logs(job.folder) if has_id.search(os.path.basename(path))]
    return [path for path in paths if _is_own(path, job, may_be_reused=False)][:_MOST_FILES]


@lru_cache(maxsize=1)  # for the elements of an array
def _possible_logs(folder: str) -> list[str]:
    """In the folder, and in those of its own that are named like a place for logs."""
    entries = _entries(folder)
    for entry in list(entries):
        if re.search("log|slurm|out|err|job", entry.name, re.IGNORECASE):
            entries += _entries(entry.path)
    return sorted(entry.path for entry in entries if _LOG_NAME.search(entry.name))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(islice(entries, _MOST_NAMES))
    except OSError:
        return []
