"""The far end of a link: prints snapshots, answers questions, and leaves when the viewer is gone."""

from __future__ import annotations

import os
import select
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from gputui.collect.proc import jobs
from gputui.model import codec
from gputui.model.query import allotted
from gputui.model.requests import Answer, Answered, Asked
from gputui.model.snapshot import Snapshot
from gputui.sources.source import Source

# srun passes on neither end-of-file nor a broken pipe once its own process group has been killed.
_ORPHANED_SECONDS = 10


def job_view(snapshot: Snapshot, job: str, slurm_indices: Sequence[int]) -> Snapshot:
    """The GPUs that a job was given or uses. Other people's processes on them stay, since they explain a lot."""
    in_use = frozenset(process.gpu for process in snapshot.processes if process.in_job(job))
    # An ssh login that Slurm adopted into another job sees that job's GPUs.
    given = jobs.given_gpus(snapshot.gpus, slurm_indices, in_use) if jobs.own_job() in (None, job) else set()
    return allotted(snapshot, job, given, set(in_use))


class Agent:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._output = threading.Lock()
        threading.Thread(target=self._listen, name="viewer", daemon=True).start()

    def send(self, message: object) -> None:
        with self._output:
            sys.stdout.buffer.write(codec.encode(message))
            sys.stdout.buffer.flush()

    def _reply(self, ticket: int, answer: Answer) -> None:
        self.send(Answered(ticket, answer))

    def _listen(self) -> None:
        try:
            unfinished = b""
            while select.select([0], [], [], _ORPHANED_SECONDS)[0] and (chunk := os.read(0, 4096)):
                *lines, unfinished = (unfinished[-4096:] + chunk).split(b"\n")
                for line in filter(None, lines):
                    with suppress(codec.Unreadable):
                        asked = codec.decode(line, Asked)
                        self._source.ask("", asked.request, partial(self._reply, asked.ticket))
        finally:
            os._exit(0)  # every other thread may be blocked, on the driver or on a full pipe
