"""Real programs to look into, and ways to look."""

import os
import pickle
import sys

import psutil
import pytest

from gputui.collect.details import DetailsReader
from gputui.collect.proc.stat import read_stat
from gputui.collect.processes import ProcessReader
from gputui.model.process import Process
from gputui.model.requests import Identity, Inspect
from tests.commands import ROOT, eventually

NOBODY = 65534
needs_root = pytest.mark.skipif(not ROOT, reason="needs root, to be two users")


def python(code, *arguments):
    return [sys.executable, "-S", "-c", code, *map(str, arguments)]


def identity_of(pid):
    return Identity(pid, read_stat(pid).start_ticks)


def descendants(program, name, count=1):
    """Their PIDs, once that many of the name are there."""

    def found():
        children = psutil.Process(program.pid).children(recursive=True)
        pids = sorted(child.pid for child in children if (stat := read_stat(child.pid)) and stat.name == name)
        return len(pids) >= count and pids

    return eventually(found)


def read(reader, pids):
    fields = reader.read(pids, 5)
    return [Process(pid, 0, **fields[pid]) for pid in pids]


def sampled(pids, until=lambda *rows: all(row.cores for row in rows), reader=None):
    """The rows of a first sample that meets the condition."""
    reader = reader or ProcessReader()

    def sample():
        rows = read(reader, pids)
        return until(*rows) and rows

    return eventually(sample)


def details_of(pid, inspector=None, **options):
    return (inspector or DetailsReader()).answer(Inspect(*identity_of(pid), **options)).details


def as_nobody(work):
    """What the function returns when an ordinary user calls it. It must have imported all that it needs."""
    reading, writing = os.pipe()
    child = os.fork()
    if not child:
        try:
            os.setgid(NOBODY)
            os.setuid(NOBODY)
            os.write(writing, pickle.dumps(work()))
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        result = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(result)
