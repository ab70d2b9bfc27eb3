"""What to do about a hardware fault, on a cluster and on one's own machine."""

from __future__ import annotations

from typing import NamedTuple

from gputui.findings.xids import Step
from gputui.model.snapshot import Snapshot


class _Advice(NamedTuple):
    cluster: str
    workstation: str

    def on(self, snapshot: Snapshot) -> str:
        if snapshot.is_workstation:
            return self.workstation
        return self.cluster


_NOTHING = "Nothing needs doing, unless a program failed or this keeps happening."
_DEBUG = "The program is the usual cause: check its log, and rerun it under compute-sanitizer."
_RESTART = "Restart the program if it failed. If this keeps happening,"
_LOOK_UP = "Look it up in NVIDIA's Xid catalogue."
_LEAVE = (
    "Save your work, move to another GPU, and send this and the GPU's UUID to the administrators"
)
_IF_AGAIN = "If it comes back, update the driver and check the card's power and cooling."
_BY_STEP = {
    Step.NOTHING: _Advice(_NOTHING, _NOTHING),
    Step.DEBUG_PROGRAM: _Advice(_DEBUG, _DEBUG),
    Step.RESTART_PROGRAM: _Advice(
        cluster=f"{_RESTART} tell the administrators.",
        workstation=f"{_RESTART} update the driver.",
    ),
    Step.LOOK_UP: _Advice(
        cluster=f"{_LOOK_UP} If a program failed, tell the administrators.",
        workstation=f"{_LOOK_UP} The kernel's log has its details.",
    ),
    Step.REPORT: _Advice(
        cluster=f"{_LEAVE}.",
        workstation="Save your work, and send the output of nvidia-bug-report.sh to the vendor.",
    ),
    Step.RESET_GPU: _Advice(
        cluster=f"{_LEAVE}, who can reset it.",
        workstation=f"Save your work and restart the machine. {_IF_AGAIN}",
    ),
    Step.RESTART_MACHINE: _Advice(
        cluster=f"{_LEAVE}: the node needs a restart.",
        workstation=f"Save your work, then switch the machine off and on. {_IF_AGAIN}",
    ),
}
_FOR_THE_DRIVER = _Advice(
    cluster="If it is not back within minutes, tell the administrators: the node needs a restart.",
    workstation="If it is not back within minutes, restart the machine.",
)


def advice_for(step: Step, snapshot: Snapshot) -> str:
    return _BY_STEP[step].on(snapshot)


def advice_for_the_driver(snapshot: Snapshot) -> str:
    return _FOR_THE_DRIVER.on(snapshot)
