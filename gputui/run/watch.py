"""The life of the recorder's process: it records, or else leaves that to another task's recorder."""

from __future__ import annotations

import os
import select
import signal
import threading
from contextlib import suppress

from gputui.base.errors import Failure
from gputui.collect.proc import cgroups, jobs
from gputui.run import sharing
from gputui.run.plan import Plan, Start, node_oom_kills
from gputui.run.signals import AWAITED
from gputui.run.tasks import KILLED, Introduction, Task

# A handler would turn a real crash into an endless loop, so these stay blocked.
_FAULTS = {
    signal.SIGSEGV,
    signal.SIGBUS,
    signal.SIGFPE,
    signal.SIGILL,
    signal.SIGTRAP,
    signal.SIGSYS,
}
_POLL_SECONDS = 0.02
_GRACE_SECONDS = 0.3  # so that a task that fails at once still joins the others


def watch(plan: Plan, start: Start) -> None:
    about = Introduction.of_own_task(start, _oom_kills_before(start))
    _survive_signals()
    listener = None
    if address := _meeting_place(plan):
        try:
            listener = sharing.lead_or_follow(address, about)
        except sharing.Finished:
            return
    from gputui.run.recorder import Recorder  # most tasks under srun never need it

    with open(0, "rb", buffering=0) as exits:
        Recorder(plan, Task(about, exits, os.dup(2), KILLED), listener).run()


def _oom_kills_before(start: Start) -> int | None:
    """In our cgroup. The command has had a head start, and may have been killed already."""
    kills = cgroups.oom_kills(os.getpid())
    if kills is None:
        return None
    since_start = node_oom_kills() - start.node_oom_kills
    return max(kills - since_start, 0)


def _survive_signals() -> None:
    """Those for the job reach us too. The programs that we start would inherit them blocked or ignored."""
    handled = AWAITED - _FAULTS - {signal.SIGCHLD}
    for number in handled:
        signal.signal(number, lambda *_: None)
        signal.siginterrupt(number, False)
    signal.pthread_sigmask(signal.SIG_SETMASK, _FAULTS)


def _meeting_place(plan: Plan) -> bytes | None:
    job = jobs.own_job()
    if not job or "SLURM_LOCALID" not in os.environ:
        return None
    gpus = _visible_gpus()
    if gpus is None:
        return None
    settings = plan._replace(command=[], folder=plan.folder.absolute())
    return sharing.address_for(job, os.environ.get("SLURM_STEP_ID"), gpus, settings)


def _visible_gpus() -> list[str | None] | None:
    """None if the driver does not start, or not soon after the command has ended."""
    from gputui.collect.nvml.on_demand import visible_uuids

    answers = []

    def ask() -> None:
        with suppress(Failure):
            answers.append(visible_uuids())

    asking = threading.Thread(target=ask, name="uuids", daemon=True)
    asking.start()
    while asking.is_alive() and not select.select([0], [], [], 0)[0]:
        asking.join(_POLL_SECONDS)
    asking.join(_GRACE_SECONDS)
    if not answers:
        return None
    return answers[0]
