"""The log of `srun python train.py > log`, which is open on the login node and not on the job's."""

from __future__ import annotations

import threading
from contextlib import suppress

from msgspec.structs import replace

from gputui.collect.logs.finder import Logs, find_logs_of_launcher
from gputui.collect.proc.details import with_logs
from gputui.collect.proc.srun import PORT_VARIABLE
from gputui.model.requests import Answer, Details
from gputui.sources.source import Reply


class SrunLog:
    """Of the task that is being inspected."""

    def __init__(self) -> None:
        self._is_reading = threading.Lock()
        self._port: str | None = None
        self._logs: Logs | None = None

    def add_to(self, search: str, reply: Reply, answer: Answer) -> None:
        """Passes the answer on, with the log if the node found none. Never blocks."""
        details = answer.details
        lacks_a_log = details is not None and details.environment and not details.logs
        if not lacks_a_log or not self._is_reading.acquire(blocking=False):
            reply(answer)
            return

        def read() -> None:
            assert details is not None
            completed = self._completed(details, search)
            self._is_reading.release()
            reply(replace(answer, details=completed))

        threading.Thread(target=read, name="srun's log", daemon=True).start()

    def _completed(self, details: Details, search: str) -> Details:
        environment = dict(details.environment or ())
        port = environment.get(PORT_VARIABLE)
        if port != self._port:
            self._port, self._logs = port, None
            with suppress(OSError):
                self._logs = find_logs_of_launcher(environment)
        if self._logs is None:
            return details
        return with_logs(details, self._logs, search)
