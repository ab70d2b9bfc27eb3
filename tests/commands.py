"""Running the installed command."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from tests.standin.terminal import Terminal

GPUTUI = str(Path(sys.executable).with_name("gputui"))
ROOT = os.geteuid() == 0


def gputui(*arguments, env=None, timeout=60, **options):
    return subprocess.run(
        [GPUTUI, *map(str, arguments)], env=env, capture_output=True, text=True, timeout=timeout, **options
    )


def json_lines(*arguments, env=None):
    done = gputui(*arguments, "--json", env=env)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def json_of(*arguments, env=None):
    (value,) = json_lines(*arguments, env=env)
    return value


def live(*arguments, env=None, size=(80, 24), **settings):
    return Terminal([GPUTUI, *map(str, arguments)], env or dict(os.environ), *size, **settings)


def expect(terminal, *texts, timeout=20):
    assert terminal.wait_for(lambda screen: all(str(text) in screen for text in texts), timeout), terminal.text()


def eventually(condition, timeout=20):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result
