"""Why a job waits, in plain words. Each text completes a sentence that begins "It"."""

from __future__ import annotations

import re
from typing import NamedTuple

from gputui.base.text import listed


class WhyPending(NamedTuple):
    words: str
    is_stuck: bool = False  # it will not start unless somebody changes something


_WAITS = {
    "None": "has not been looked at by the scheduler yet",
    "Priority": "is behind jobs of higher priority",
    "Resources": "is next in line, for nodes to come free",
    "BeginTime": "was told not to start yet",
    "JobArrayTaskLimit": "is held back by its array's % limit",
    "JobHeldUser": "is held until you release it",
    # Slurm also says these two of sound nodes, when another job is first in line for them.
    "ReqNodeNotAvail": "waits for nodes, which are kept for other jobs or are down",
    "Nodes required": "waits for nodes, which are kept for other jobs or are down",
    "NodeDown": "needs a node that is down",
    "Reservation": "waits for its reservation",
    "Licenses": "waits for a licence",
    "PartitionDown": "is in a partition that is down",
    "PartitionInactive": "is in a partition that is inactive",
    "Prolog": "waits for its nodes to be prepared",
    "Cleaning": "was requeued, and its last run is being cleaned up",
}
_STUCK = {
    "JobHeldAdmin": "is held by an administrator",
    "JobHoldMaxRequeue": "is held, since it was requeued too often",
    "launch failed": "failed to launch, and is held until you release it",
    "PartitionTimeLimit": "asks for more time than its partition allows",
    "PartitionNodeLimit": "asks for a number of nodes that its partition cannot give",
    "PartitionConfig": "asks for more than its partition allows",
    "BadConstraints": "asks for features that no node has",
    "InvalidAccount": "names an account that is not valid",
    "InvalidQOS": "names a QOS that is not valid",
    "AccountNotAllowed": "has an account that its partition does not allow",
    "QOSNotAllowed": "has a QOS that its partition does not allow",
}
# The names of limits are made of parts: QOSMaxGRESPerUser, AssocGrpCPUMinutesLimit, MaxJobsPerAccount.
_LIMIT = re.compile(r"(QOS|Assoc|(?=Max))(Grp|Max|Min)(\w+)")
_LIMITED = {
    "minutes": "computing time",
    "wall": "time",
    "gres": "GPUs",
    "cpu": "cores",
    "mem": "memory",
    "node": "nodes",
    "billing": "billing units",
    "jobs": "jobs",
}
_AWAITED = {"after": "start", "afterok": "succeed", "aftercorr": "succeed", "afternotok": "fail"}


def why_pending(reason: str, dependency: str = "") -> WhyPending:
    """`reason` and `dependency` are as squeue prints them."""
    if reason == "DependencyNeverSatisfied":
        return WhyPending(_failed_dependency(dependency), is_stuck=True)
    if reason == "Dependency":
        return WhyPending(_awaited_jobs(dependency))
    if "maintenance" in reason:
        return WhyPending("would run into a maintenance")
    if limit := _LIMIT.fullmatch(reason):
        return _limit(*limit.groups())
    for texts in (_WAITS, _STUCK):
        for name, words in texts.items():
            if re.match(rf"{name}\b", reason):
                return WhyPending(words, texts is _STUCK)
    return WhyPending(f"waits for a reason that Slurm calls {reason}")


def _conditions(dependency: str, state: str) -> list[tuple[str, str]]:
    """Kinds and job ids, from afterok:12(unfulfilled),afterany:13_*(failed)."""
    return re.findall(rf"(after\w*):(\d+(?:_\d+)?)[^(,?]*\({state}\)", dependency)


def _awaited_jobs(dependency: str) -> str:
    conditions = _conditions(dependency, "unfulfilled")
    if not conditions and "singleton" in dependency:
        return "waits for your earlier job of the same name"
    if not conditions:
        return "waits for another job"
    verbs = {_AWAITED.get(kind, "end") for kind, _ in conditions}
    jobs = listed((job for _, job in conditions), 3)
    if len(conditions) == 1:
        return f"waits for job {jobs} to {verbs.pop()}"
    if len(verbs) > 1 or "?" in dependency:
        return f"depends on jobs {jobs}"
    return f"waits for jobs {jobs} to {verbs.pop()}"


def _failed_dependency(dependency: str) -> str:
    for kind, job in _conditions(dependency, "failed"):
        return f"can never start: job {job} did not {_AWAITED.get(kind, 'end')}"
    return "can never start: a job that it depends on ended the wrong way"


def _limit(setter: str, scope: str, rest: str) -> WhyPending:
    named = [words for part, words in _LIMITED.items() if part in rest.partition("Per")[0].lower()]
    what = named[0] if named else "resources"
    rule = "its account" if setter == "Assoc" else "its QOS"
    if scope == "Min":
        return WhyPending(f"asks for less than {rule} requires ({what})", is_stuck=True)
    if "PerJob" in rest or "PerNode" in rest:
        return WhyPending(f"asks for more {what} than {rule} allows a job", is_stuck=True)
    if "PerAccount" in rest or (scope, setter) == ("Grp", "Assoc"):
        return WhyPending(f"would exceed your account's limit on {what}")
    if scope == "Grp":
        return WhyPending(f"would exceed its QOS's limit on {what}, which all users share")
    return WhyPending(f"would exceed your limit on {what}")
