"""Takes the samples, on a thread that a hung driver may keep."""

from __future__ import annotations

import shutil
import time
from collections import defaultdict
from typing import Optional

from msgspec import Struct

from gputui.base.background import call_for_each
from gputui.base.errors import Failure
from gputui.collect.node import Node
from gputui.collect.nvml import on_demand
from gputui.collect.nvml.calls import Call, CallTimer, describe
from gputui.doctor import system
from gputui.doctor.figures import CrossCheck, Sample, compare, sample_of
from gputui.doctor.smi import Smi, SmiFailed
from gputui.model.snapshot import VERSION, Snapshot
from gputui.sources.source import WARM_UP_SECONDS

_GIVE_UP_SECONDS = 45.0
# A difference is looked at again, in case the figure was only moving.
_SECOND_LOOKS = 4
_LAST_LOOK_AFTER_SECONDS = 20.0


class CallSummary(Struct):
    function: str
    result: str
    count: int
    mean_seconds: Optional[float]
    longest_seconds: Optional[float]


class Diagnosis(Struct):
    """Field names are the JSON keys."""

    version: int
    versions: dict[str, Optional[str]]
    limits: dict[str, str]
    calls: list[CallSummary]
    figures: list[CrossCheck]
    error: Optional[str]  # why gputui or nvidia-smi could not be asked
    has_nvidia_smi: bool

    @property
    def differences(self) -> list[CrossCheck]:
        return [figure for figure in self.figures if figure.differs]


class _Examination:
    """Whatever it has at any moment can be reported."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.node: Node | None = None
        self.snapshot: Snapshot | None = None
        self.ours: list[Sample] = []
        self.theirs: list[Sample] = []
        self.failure: Failure | None = None
        self.smi = Smi() if shutil.which("nvidia-smi") else None

    def run(self) -> None:
        began = time.monotonic()
        # Started first, the driver keeps the GPUs awake for nvidia-smi too.
        self.node = Node(interval=1, log=self.calls)
        self._ask_smi()
        self._add(self.node.settled_sample(WARM_UP_SECONDS))
        for device in self.node.gpus.devices:
            if not device.timer.pending:
                on_demand.measure_pcie(device, CallTimer(self.calls))
                on_demand.read_recent(device, CallTimer(self.calls))
        for _ in range(_SECOND_LOOKS):
            if self._differs() and time.monotonic() - began < _LAST_LOOK_AFTER_SECONDS:
                time.sleep(WARM_UP_SECONDS)
                self._add(self.node.sample())
        if self._differs():  # a new node reads even its slowest figures afresh
            self._add(Node(interval=None).settled_sample(0))

    def _differs(self) -> bool:
        return any(figure.differs for figure in compare(self.ours, self.theirs))

    def _add(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.ours.append(sample_of(snapshot))
        self._ask_smi()

    def _ask_smi(self) -> None:
        if self.smi and not self.failure:
            try:
                self.theirs.append(self.smi.sample())
            except SmiFailed as reason:
                self.failure = Failure(f"nvidia-smi failed: {reason}")


def examine() -> tuple[Diagnosis, Failure | None]:
    """What was learnt, and what cut it short."""
    examination = _Examination()
    try:
        if not call_for_each(_Examination.run, [examination], _GIVE_UP_SECONDS):
            message = f"gave up after {_GIVE_UP_SECONDS:.0f} s. The driver may be hung."
            examination.failure = Failure(message)
    except Failure as failure:
        examination.failure = type(failure)(system.without_home(str(failure)))
    return _diagnosis(examination), examination.failure


def _diagnosis(examination: _Examination) -> Diagnosis:
    error = None
    if examination.failure:
        error = str(examination.failure)
    versions = system.versions()
    driver = None
    if examination.node:
        driver = examination.node.driver
        versions.update({"driver": driver.version, "CUDA": driver.cuda})
    figures = []
    if examination.ours:
        figures = compare(examination.ours, examination.theirs)
    return Diagnosis(
        VERSION,
        versions,
        system.limits(driver, examination.snapshot),
        _summarize(examination.calls) + _pending_calls(examination.node),
        figures,
        error,
        has_nvidia_smi=examination.smi is not None,
    )


def _summarize(calls: list[Call]) -> list[CallSummary]:
    times = defaultdict(list)
    for call in calls:
        times[call.function, call.error].append(call.seconds)
    summaries = []
    for (function, error), seconds in times.items():
        mean = round(sum(seconds) / len(seconds), 6)
        longest = round(max(seconds), 6)
        summaries.append(CallSummary(function, describe(error), len(seconds), mean, longest))
    return summaries


def _pending_calls(node: Node | None) -> list[CallSummary]:
    if not node:
        return []
    summaries = []
    for device in node.gpus.devices:
        if function := device.timer.pending:
            result = f"stuck on GPU {device.known.index}"
            summaries.append(CallSummary(function, result, 1, None, None))
    return summaries
