"""Reading `gputui --json --follow` with a deadline."""

import json
import queue
import subprocess
import threading
import time
from contextlib import contextmanager

from tests.commands import GPUTUI


class Followed:
    def __init__(self, process):
        self.process = process
        self.seen = []
        self._lines = queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.process.stdout as output:
            for line in output:
                self._lines.put(line)
        self._lines.put(None)

    def until(self, condition, timeout=90):
        """The next snapshot that meets the condition."""
        deadline = time.monotonic() + timeout
        while True:
            assert time.monotonic() < deadline, self.seen[-2:]
            line = self._lines.get(timeout=timeout)
            assert line, self.process.stderr.read()
            self.seen.append(json.loads(line))
            if condition(self.seen[-1]):
                return self.seen[-1]

    def ending(self):
        """Its exit status and standard error."""
        return self.process.wait(90), self.process.stderr.read()


@contextmanager
def followed(*arguments, env, prefix=()):
    command = [*prefix, GPUTUI, "--json", "--follow", *arguments]
    process = subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    try:
        yield Followed(process)
    finally:
        process.kill()
        process.wait()
        process.stderr.close()
