"""What Slurm remembers of a job, whether it waits, runs or has ended.

The controller (squeue) forgets a job some minutes after its end, and measures nothing. The
accounting database (sacct) keeps jobs for months, but not every site has one.
"""

from __future__ import annotations

import math
import os
import re
import time
from collections import defaultdict
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from gputui.base.text import clean, without_domain
from gputui.model import ending as causes
from gputui.model.ending import Ending
from gputui.slurm.commands import TIMEOUT_SECONDS, WATCHER_NAME, SlurmUnreachable, ask
from gputui.slurm.squeue import FINAL_STATES, JOB_ID, parse_duration

Row = dict[str, str]  # by sacct's names for the fields

_OF_SACCT = (
    *("JobID", "JobIDRaw", "JobName", "User", "UID", "State", "Reason", "ExitCode", "Submit"),
    *("Start", "End", "Elapsed", "Timelimit", "NodeList", "NNodes", "AllocTRES", "ReqTRES"),
    *("TotalCPU", "TRESUsageInMax", "TRESUsageInTot", "WorkDir"),
    *("SubmitLine", "StdOut", "StdErr"),  # older releases lack these
)
_OF_SQUEUE = {
    "JobID": "JobArrayID",
    "JobIDRaw": "JobID",
    "JobName": "Name",
    "User": "UserName",
    "UID": "UserID",
    "State": "State",
    "Reason": "Reason",
    "ExitCode": "exit_code",
    "Submit": "SubmitTime",
    "Start": "StartTime",
    "End": "EndTime",
    "Elapsed": "TimeUsed",
    "Timelimit": "TimeLimit",
    "NodeList": "NodeList",
    "NNodes": "NumNodes",
    "AllocTRES": "tres-alloc",
    "GresPerJob": "tres-per-job",
    "GresPerNode": "tres-per-node",
    "GresPerTask": "tres-per-task",
    "GresPerSocket": "tres-per-socket",
    "NTasks": "NumTasks",
    "OverSubscribe": "OverSubscribe",
    "Dependency": "Dependency",
    "TimeLeft": "TimeLeft",
    "WorkDir": "WorkDir",
    "StdOut": "StdOut",
    "StdErr": "StdErr",
    "IsBatch": "BatchFlag",
}
_CAUSES = {
    "CANCELLED": causes.CANCELLED,
    "TIMEOUT": causes.TIME_LIMIT,
    "DEADLINE": causes.TIME_LIMIT,
    "OUT_OF_MEMORY": causes.HOST_MEMORY,
    "PREEMPTED": causes.PREEMPTED,
    "NODE_FAIL": causes.NODE_FAILURE,
    "BOOT_FAIL": causes.NODE_FAILURE,
}
_NO_TIME_LIMIT = 365 * 86400  # what the backfill scheduler writes for UNLIMITED
_NO_FIGURE = 2**62  # and above: Slurm's "infinite", for a GPU that it cannot read
_BLANKS = ("", "None", "None assigned", "(null)", "N/A", "Unknown")


class AccountedUsage(NamedTuple):
    """Slurm samples these, usually every 30 s, and stores them when a step ends."""

    cpu_seconds: float | None = None
    memory_peak_bytes: int | None = None  # on a node; it may include the page cache
    gpu_utilization_peak_percent: int | None = None  # summed over the GPUs, as is the next
    gpu_memory_peak_bytes: int | None = None


class JobRecord(NamedTuple):
    """An ordinary job, an element of an array, or a component of a heterogeneous job."""

    id: str  # as users see it: 123, 123_4 or 123+1
    number: str  # as SLURM_JOB_ID has it. Elements that never started share their array's.
    name: str
    user: str
    uid: int | None
    state: str  # Slurm's word, such as PENDING or OUT_OF_MEMORY
    reason: str | None  # Slurm's word for why it waits
    ending: Ending | None  # None until it has ended
    cancelled_by: int | None  # a uid
    submitted: float | None
    expected_start: float | None
    start: float | None
    end: float | None
    last_step_end: float | None  # a cancelled job's steps outlive it
    elapsed_seconds: int | None
    time_limit_seconds: int | None
    nodes: str | None
    node_count: int
    gpu_count: int | None  # None if it has none, or if the site does not account them
    cores: int | None
    memory_limit_bytes: int | None  # on a node
    usage: AccountedUsage
    # The owner chose the rest, so it is outside text, not cleaned, and may name any file.
    folder: str
    is_batch: bool  # other jobs print to a terminal
    stdout: str | None  # with its % patterns; `log_files` finds the files
    stderr: str | None
    submit_line: str | None

    @property
    def array_id(self) -> str | None:
        array, separator, _ = self.id.partition("_")
        return array if separator else None

    @property
    def is_later_component(self) -> bool:
        """Only the first of a heterogeneous job runs the script."""
        return "+" in self.id and not self.id.endswith("+0")


class Remembered(NamedTuple):
    records: list[JobRecord]
    accounting_error: str | None  # why sacct gave nothing, so that only recent jobs are known


def look_up(job_id: str, timeout: float = TIMEOUT_SECONDS) -> Remembered:
    """Several for an array or a heterogeneous job, and none for a job that Slurm does not know."""
    if not JOB_ID.fullmatch(job_id):
        return Remembered([], None)
    deadline = time.monotonic() + timeout
    found = _remembered([f"--jobs={job_id}"], [f"--jobs={job_id}"], deadline)
    if "_" in job_id and not found.records and not found.accounting_error:
        # sacct has an element that never started only as part of its array.
        found = _remembered([f"--jobs={job_id}"], [f"--jobs={job_id.split('_')[0]}"], deadline)
    records = [record for record in found.records if _is_named(record, job_id)]
    return found._replace(records=records)


def my_gpu_jobs_ended_since(since: float, timeout: float = TIMEOUT_SECONDS) -> Remembered:
    """All the user's jobs, at a site whose accounting cannot tell which had GPUs."""
    deadline = time.monotonic() + timeout
    user = f"--user={os.getuid()}"
    age = max(math.ceil(time.time() - since), 1)
    found = _remembered([user], [user, f"--starttime=now-{age}", "--endtime=now"], deadline)
    ended = [record for record in found.records if record.end and record.end >= since]
    with_gpus = [record for record in ended if record.gpu_count]
    if with_gpus != ended and not found.accounting_error:
        with suppress(SlurmUnreachable):
            settings = ask(["scontrol", "show", "config"], _left(deadline))
            if not re.search(r"^AccountingStorageTRES .*gres/gpu", settings, re.MULTILINE):
                return found._replace(records=ended)
    return found._replace(records=with_gpus)


@cache
def node_names(timeout: float) -> dict[str, str]:
    """Slurm's name for each of this cluster's hosts, by its short host name."""
    lines = ask(["sinfo", "--all", "--Node", "--noheader", "--format=%n %N"], timeout).splitlines()
    pairs = [line.partition(" ") for line in lines]
    return {without_domain(host): node for host, _, node in pairs}


def _is_named(record: JobRecord, job_id: str) -> bool:
    return job_id in (record.id, record.number, re.split("[_+]", record.id)[0])


def _left(deadline: float) -> float:
    return max(deadline - time.monotonic(), 1)


def _remembered(of_squeue: list[str], of_sacct: list[str], deadline: float) -> Remembered:
    """Either may be down. Only if the other then knows nothing is there no answer."""
    queued: list[Row] = []
    accounted: list[Row] = []
    controller_error = accounting_error = None
    try:
        queued = queued_rows(["--array", *of_squeue], _left(deadline) / 2)
    except SlurmUnreachable as error:
        controller_error = error
    try:
        accounted = _sacct(of_sacct, deadline)
    except SlurmUnreachable as error:
        is_absent = "storage is disabled" in str(error)
        accounting_error = "this cluster keeps no accounting" if is_absent else str(error)
    if controller_error and not accounted:
        raise controller_error
    return Remembered(records_of(queued, accounted), accounting_error)


def queued_rows(options: list[str], timeout: float) -> list[Row]:
    mark = _new_mark()
    columns = ",".join(f"{name}:0{mark}" for name in _OF_SQUEUE.values())
    command = ["squeue", "--all", "--noheader", "--states=all", f"--Format={columns}"]
    return _rows(ask([*command, *options], timeout), list(_OF_SQUEUE), mark)


def _sacct(options: list[str], deadline: float) -> list[Row]:
    mark = _new_mark()
    names = _sacct_fields()
    command = ["sacct", "--noheader", "--parsable", "--noconvert", f"--delimiter={mark}"]
    text = ask([*command, f"--format={','.join(names)}", *options], _left(deadline))
    return _rows(text, names, mark)


@cache
def _sacct_fields() -> list[str]:
    known = ask(["sacct", "--helpformat"], TIMEOUT_SECONDS / 2).split()
    return [name for name in _OF_SACCT if name in known]


def _new_mark() -> str:
    """Ends each field. Names and paths may hold any character, line ends too."""
    return f"|{os.urandom(6).hex()}|"


def _rows(text: str, names: list[str], mark: str) -> list[Row]:
    fields = [field.strip() for field in text.split(mark)[:-1]]
    starts = range(0, len(fields) - len(names) + 1, len(names))
    return [dict(zip(names, fields[start : start + len(names)])) for start in starts]


def records_of(queued: list[Row], accounted: list[Row]) -> list[JobRecord]:
    """The controller's word is the newer, but the database knows more of a job that has ended."""
    jobs: dict[str, Row] = {}
    steps = defaultdict(list)
    for row in accounted:
        job_id, _, step = row["JobID"].partition(".")
        if step and not _is_our_watcher(row):
            steps[job_id].append(row)
        elif not step:
            jobs.update(dict.fromkeys(elements(job_id), row))
    for row in queued:
        for job_id in elements(row["JobID"]):
            stored = jobs.get(job_id, {})
            if _state(stored) in FINAL_STATES and _state(row) in (*FINAL_STATES, "COMPLETING"):
                # sacct takes 128 off a status, so that a shell's 139 for SIGSEGV reads 11.
                truer = {name: row[name] for name in ("StdOut", "StdErr", "ExitCode")}
                jobs[job_id] = {**row, **stored, **truer}
            else:
                jobs[job_id] = {**stored, **row}
    in_order = sorted(jobs, key=lambda job_id: list(map(int, re.findall(r"\d+", job_id))))
    return [_record(job_id, jobs[job_id], steps[job_id]) for job_id in in_order]


def _is_our_watcher(step: Row) -> bool:
    """The name alone does not tell, since `srun gputui run` gives a job's own work the same."""
    return f"{WATCHER_NAME} " in step.get("SubmitLine", "")


def elements(job_id: str) -> list[str]:
    """Elements that have not started are one row, such as 3_[1,5-9:2%4]."""
    array, _, ranges = job_id.partition("_[")
    if not ranges:
        return [job_id]
    indices: list[int] = []
    for low, high, step in re.findall(r"(\d+)(?:-(\d+))?(?::(\d+))?", ranges.partition("%")[0]):
        indices += range(int(low), int(high or low) + 1, int(step or 1))
    return [f"{array}_{index}" for index in indices]


def _state(row: Row) -> str:
    return row.get("State", "").partition(" ")[0]  # CANCELLED by 1000


def _record(job_id: str, row: Row, steps: list[Row]) -> JobRecord:
    state = _state(row)
    has_ended, waits = state in FINAL_STATES, state == "PENDING"
    nodes = None if waits else _text(row, "NodeList")
    node_count = _whole(row["NNodes"].partition("-")[0]) or 1
    resources = _amounts(row["AllocTRES"] or row.get("ReqTRES", ""))
    time_limit = parse_duration(row["Timelimit"])
    # Some sites store no steps.
    may_be_batch = not steps or any(step["JobID"].endswith(".batch") for step in steps)
    return JobRecord(
        id=job_id,
        number=row["JobIDRaw"],
        name=clean(row["JobName"]),
        user=clean(row["User"]),
        uid=_whole(row["UID"]),
        state=state,
        reason=clean(row["Reason"]) if waits and _text(row, "Reason") else None,
        ending=_ending(row, steps, has_started=bool(nodes)) if has_ended else None,
        cancelled_by=_whole(row["State"].partition(" by ")[2]),
        submitted=_whole(row["Submit"]),
        expected_start=_whole(row["Start"]) if waits else None,
        start=_whole(row["Start"]) if nodes else None,
        end=_whole(row["End"]) if has_ended else None,
        last_step_end=max(filter(None, (_whole(step["End"]) for step in steps)), default=None),
        elapsed_seconds=parse_duration(row["Elapsed"]) if nodes else None,
        time_limit_seconds=None if time_limit == _NO_TIME_LIMIT else time_limit,
        nodes=nodes,
        node_count=node_count,
        gpu_count=_gpu_count(row, resources, node_count),
        cores=resources.get("cpu"),
        memory_limit_bytes=resources.get("mem", 0) // node_count or None,
        usage=_usage(steps) if has_ended else AccountedUsage(),
        folder=row["WorkDir"],
        is_batch=row["IsBatch"] != "0" if "IsBatch" in row else may_be_batch,
        stdout=_text(row, "StdOut"),
        stderr=_text(row, "StdErr"),
        submit_line=_text(row, "SubmitLine"),
    )


def _text(row: Row, name: str) -> str | None:
    text = row.get(name, "")
    return None if text in _BLANKS else text


def _whole(text: str) -> int | None:
    return int(text) if text.isdecimal() else None


def _amounts(text: str) -> dict[str, int]:
    """Of a list such as cpu=4,mem=1.50G,gres/gpu=2, without those that are 0 or infinite."""
    amounts = {}
    for name, number, unit in re.findall(r"([^,=]+)=(\d+(?:\.\d+)?)([KMGTPE]?)(?=,|$)", text):
        amount = round(float(number) * 1024 ** " KMGTPE".index(unit or " "))
        if 0 < amount < _NO_FIGURE:
            amounts[name] = amount
    return amounts


def _gpu_count(row: Row, resources: dict[str, int], node_count: int) -> int | None:
    by_type = sum(count for name, count in resources.items() if name.startswith("gres/gpu:"))
    per_job = _gpus_asked_for(row.get("GresPerJob", ""))
    per_node = _gpus_asked_for(row.get("GresPerNode", ""))
    per_task = _gpus_asked_for(row.get("GresPerTask", ""))
    task_count = _whole(row.get("NTasks", "")) or node_count
    asked_for = per_job or per_node * node_count or per_task * task_count
    return resources.get("gres/gpu") or by_type or asked_for or None


def _gpus_asked_for(text: str) -> int:
    """Of a list such as gres:gpu:h100:2,gres/nic=1."""
    count = 0
    for item in text.split(","):
        words = re.split("[:/=]", item)
        if "gpu" in words:
            count += int(words[-1]) if words[-1].isdecimal() else 1
    return count


def _ending(row: Row, steps: list[Row], has_started: bool) -> Ending:
    state = _state(row)
    status, signal = _exit(row["ExitCode"])
    if state == "COMPLETED":
        return Ending(exit_status=0)
    if state == "DEADLINE" and not has_started:
        return Ending(cause=causes.CANCELLED)
    if state in _CAUSES:  # Slurm ended it, and its figures are not the job's: 0:0, or 0:125
        return Ending(cause=_CAUSES[state])
    work = [step for step in steps if not step["JobID"].endswith((".batch", ".extern"))]
    last_steps = [step for step in steps if step not in work] + work[-1:]
    ran_out = any(_state(step) == "OUT_OF_MEMORY" for step in last_steps)
    cause = causes.HOST_MEMORY if ran_out else None
    return Ending(exit_status=status or None, signal=signal or None, cause=cause)


def _exit(text: str) -> tuple[int, int]:
    """Status and signal, from 3:0, or from what wait() returns, as older squeues print it."""
    if found := re.fullmatch(r"(\d+):(\d+)", text):
        return int(found[1]), int(found[2])
    code = _whole(text) or 0
    return code >> 8 & 0xFF, code & 0x7F


def _usage(steps: list[Row]) -> AccountedUsage:
    """Each peak is that of the step in which it was highest."""
    cpu_seconds, memory, utilization, gpu_memory = 0.0, 0, 0, 0
    for step in steps:
        of_all_tasks = _amounts(step["TRESUsageInTot"])
        of_largest_task = _amounts(step["TRESUsageInMax"])
        of_a_node = of_all_tasks.get("mem", 0) // (_whole(step["NNodes"]) or 1)
        cpu_seconds += parse_duration(step["TotalCPU"].partition(".")[0]) or 0
        memory = max(memory, of_a_node, of_largest_task.get("mem", 0))
        utilization = max(utilization, of_all_tasks.get("gres/gpuutil", 0))
        gpu_memory = max(gpu_memory, of_all_tasks.get("gres/gpumem", 0))
    if any(_state(step) not in ("COMPLETED", "FAILED") for step in steps):
        cpu_seconds = 0  # the children of a step that was killed go uncounted
    return AccountedUsage(
        cpu_seconds or None, memory or None, utilization or None, gpu_memory or None
    )
