import json
import subprocess
from contextlib import contextmanager
from itertools import islice

import psutil

from tests.commands import GPUTUI


@contextmanager
def following(env, *arguments):
    """Gives a function that returns the next snapshot to meet a condition."""
    command = [GPUTUI, "--json", "--follow", "-n", "0.2", *arguments]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as child:

        def until(condition):
            return next(filter(condition, map(json.loads, islice(child.stdout, 300))))

        until.process = psutil.Process(child.pid)
        try:
            yield until
        finally:
            child.kill()
