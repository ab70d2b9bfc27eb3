"""Each case runs in a Python of its own, since a process with threads, as a test's has, is never forked."""

import os
import subprocess
import sys
import textwrap

import psutil
import pytest

from tests.commands import eventually

PRELUDE = """
import itertools, os, signal, threading, time
from gputui.base.errors import BadUsage, Failure
from gputui.base.second_process import in_a_second_process

cores = {0, 1}
os.sched_getaffinity = lambda _: cores
first = os.getpid()

def where(count=3):
    for number in range(count):
        yield number, "here" if os.getpid() == first else "there"
"""


def command(code):
    return [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]


def printed(code):
    done = subprocess.run(command(code), capture_output=True, text=True, timeout=30)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


@pytest.mark.parametrize("set_up", ["", "signal.signal(signal.SIGCHLD, signal.SIG_IGN)"])
def test_items_come_in_order_and_nothing_is_left_behind(set_up):
    lines = printed(f"""
        {set_up}
        print("not yet flushed")
        descriptors = os.listdir("/proc/self/fd")
        print(list(in_a_second_process(where(50_000))) == [(number, "there") for number in range(50_000)])
        print(os.listdir("/proc/self/fd") == descriptors)
        try:
            os.wait()
        except ChildProcessError:
            print("no child")
    """)
    assert lines == ["not yet flushed", "True", "True", "no child"]


@pytest.mark.parametrize(
    "obstacle",
    [
        "cores = {0}",
        "threading.Thread(target=time.sleep, args=[60], daemon=True).start()",
        "os.fork = lambda: os.read(-1, 1)",
    ],
    ids=["one core", "a thread", "fork fails"],
)
def test_where_a_second_process_cannot_be_had_the_first_does_the_work(obstacle):
    assert printed(f"{obstacle}\nprint(*in_a_second_process(where(2)))") == ["(0, 'here') (1, 'here')"]


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        ("raise BadUsage('too much')", "BadUsage: too much"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "Failure: gputui's second process was killed"),
        ("os.kill(os.getpid(), signal.SIGINT); time.sleep(20)", "Failure: gputui's second process was killed"),
    ],
)
def test_an_early_end_never_passes_for_the_last_item(fault, told):
    *items, error = printed(f"""
        def failing():
            yield "first"
            {fault}
        try:
            for item in in_a_second_process(failing()):
                print(item)
        except Failure as error:
            print(f"{{type(error).__name__}}: {{error}}")
    """)
    assert items == ["first"]
    assert error.startswith(told)


@pytest.mark.parametrize(
    "code",
    [
        # Its parent is killed.
        """
        items = in_a_second_process(os.getpid() for _ in itertools.count())
        print(next(items), flush=True)
        os.kill(first, signal.SIGKILL)
        """,
        # It hangs, and its parent wants no more.
        """
        def hanging():
            yield os.getpid()
            time.sleep(60)
        items = in_a_second_process(hanging())
        print(next(items), flush=True)
        items.close()
        """,
    ],
    ids=["orphaned", "abandoned"],
)
def test_it_does_not_outlive_its_use(code):
    with subprocess.Popen(command(code), stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
    assert pid not in (parent.pid, os.getpid())

    def has_ended():
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert eventually(has_ended)
