"""A login node's ulimits."""

import resource
import subprocess
import sys

from tests.commands import gputui

# Root is exempt from the limit on processes. Everything is imported first, since others may not read it.
AS_A_USER = """
import os, resource, sys
from gputui.cli import dispatch, main, parser, printing
from gputui import pipeline
from gputui.sources.demo import source
parser.build(None), parser.build("run")
if os.geteuid() == 0:
    os.setuid(54321)
resource.setrlimit(resource.RLIMIT_NPROC, (1, 1))
main.main()
"""


def with_one_process(*arguments):
    return subprocess.run([sys.executable, "-c", AS_A_USER, *arguments], capture_output=True, text=True)


def test_with_no_thread_to_spare_it_says_so():
    done = with_one_process("--demo", "--json")
    assert done.returncode == 1
    assert done.stderr.startswith("gputui: ran out of processes and threads: `ulimit -u` allows you 1 in all")


def test_with_no_process_to_spare_the_command_still_runs():
    done = with_one_process("run", "--", "/bin/sh", "-c", "echo ran; exit 6")
    assert (done.returncode, done.stdout) == (6, "ran\n")
    assert "not recording" in done.stderr


def test_with_too_little_memory_it_says_so():
    script = """
import psutil, resource
from gputui.cli import dispatch, main
limit = psutil.Process().memory_info().vms + 2**20
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
main.main()
"""
    done = subprocess.run([sys.executable, "-c", script, "--demo", "--json"], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("gputui: ran out of memory: `ulimit -v` allows ")


def test_a_usual_limit_on_memory_is_enough(node):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (200_000 * 1024,) * 2)

    assert gputui("--json", env=node("busy").env, preexec_fn=limit).returncode == 0
