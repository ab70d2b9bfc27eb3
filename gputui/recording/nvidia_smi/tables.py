"""The table that plain `nvidia-smi` prints, from driver 450 on, repeated in a loop."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from gputui.base.text import clean
from gputui.model import thresholds
from gputui.model.gpu import Gpu, Instance
from gputui.model.process import Process
from gputui.recording.nvidia_smi import values
from gputui.recording.nvidia_smi.sample import Doubts, NumberedLine, Round

TITLE = "| NVIDIA-SMI "


def _pattern(cells: str) -> re.Pattern[str]:
    """A line of the table, in which a space stands for any padding."""
    return re.compile(r"\|\s*" + cells.replace(" | ", r"\s*\|\s*").replace(" ", r"\s+") + r"\s*\|")


_DRIVER = re.compile(r"(?:Driver|KMD) Version: *([\d.]+)")
_CUDA = re.compile(r"CUDA(?: UMD)? Version: *([\d.]+)")
_IDENTITY = _pattern(r"(\d{1,3}) (\S.*?) (\S+) | (\w+:\w\w:\w\w\.\w) (\S+) | (\S+)")
_READINGS = _pattern(r"(\S+) (\S+) (\S+) (\S+)\s*/\s*(\S+) | ([^|]+) | (\S+) (\S[^|]*?)")
_MIG_MODE = _pattern(r"\| | (Enabled|Disabled)\*?")
_INSTANCE = _pattern(r"(\d{1,3}) (\d{1,3}) \d+ (\d{1,3}) | ([^|]+) | .*")
_PROCESS = _pattern(r"(\d{1,3}) (\S+) \S+ (\d{1,10}) ([CGMO+]+) (\S.*?) (\d+MiB|N/A)")
_LONGEST_LINE = 200  # twice the widest table


class _PrintedTable:
    def __init__(self, title: str, time: float | None) -> None:
        self._title = title
        self._time = time
        self._gpus: dict[int, dict[str, Any]] = {}
        self._latest: dict[str, Any] = {}
        self._awaited: dict[str, Any] | None = None  # a GPU whose second line is still to come
        self._processes: list[Process] = []
        self._lists_processes = False
        self._is_complete = False
        self._is_torn = False

    def add(self, line: str) -> None:
        """Raises ValueError for a line that is torn."""
        if line.startswith(("+", "|-", "|=")):
            self._is_complete = line[0] == "+" and self._lists_processes and not self._is_torn
            return
        awaited, self._awaited = self._awaited, None
        try:
            self._add_cells(line, awaited)
        except ValueError:
            self._is_torn = True
            raise

    def _add_cells(self, line: str, awaited: dict[str, Any] | None) -> None:
        if not line.endswith("|") or len(line) > _LONGEST_LINE:
            raise ValueError(line)
        if awaited is not None:
            self._add_readings(awaited, line)
        elif line.startswith("| Processes:"):
            self._lists_processes = True
        elif self._lists_processes and (found := _PROCESS.fullmatch(line)):
            self._add_process(*found.groups())
        elif found := _IDENTITY.fullmatch(line):
            self._awaited = _identity(*found.groups())
        elif found := _MIG_MODE.fullmatch(line):
            self._latest["mig_mode"] = values.switch(found[1])
        elif found := _INSTANCE.fullmatch(line):
            self._add_instance(*found.groups())

    def _add_readings(self, gpu: dict[str, Any], line: str) -> None:
        found = _READINGS.fullmatch(line)
        if not found:
            raise ValueError(line)
        fan, temperature, pstate, power, limit, memory, utilization, mode = found.groups()
        gpu.update(
            _memory(memory),
            fan_percent=values.fan_percent(fan),
            temperature_celsius=values.celsius(temperature),
            pstate=values.pstate(pstate),
            power_watts=values.watts(power),
            power_limit_watts=values.watts(limit),
            utilization_percent=values.percent(utilization),
            compute_mode=values.compute_mode(mode),
            instances=(),
        )
        self._latest = self._gpus[gpu["index"]] = gpu

    def _add_instance(self, gpu: str, gpu_instance: str, index: str, memory: str) -> None:
        if parent := self._gpus.get(int(gpu)):
            instance = Instance(int(index), gpu_instance=int(gpu_instance), **_memory(memory))
            parent["instances"] += (instance,)

    def _add_process(
        self, gpu: str, gpu_instance: str, pid: str, kind: str, program: str, memory: str
    ) -> None:
        parent = self._gpus.get(int(gpu))
        if not parent:
            return
        slices = {str(instance.gpu_instance): instance.index for instance in parent["instances"]}
        process = Process(
            int(pid),
            int(gpu),
            command=clean(program),
            instance=slices.get(gpu_instance),
            type=kind.removeprefix("M+"),  # a client of MPS
            gpu_memory_bytes=values.memory(memory),
        )
        self._processes.append(process)

    def _process_count(self, gpu: dict[str, Any]) -> int | None:
        listed = [process.gpu for process in self._processes].count(gpu["index"])
        if listed:
            return listed
        # In a container the list is empty, whatever runs.
        in_use = (
            gpu["utilization_percent"] or (gpu["memory_used_bytes"] or 0) > thresholds.EMPTY_BYTES
        )
        if in_use or not self._is_complete:
            return None
        return 0

    def rounds(self) -> Iterator[Round]:
        gpus = [Gpu(**gpu, process_count=self._process_count(gpu)) for gpu in self._gpus.values()]
        if gpus:
            driver, cuda = _version(_DRIVER, self._title), _version(_CUDA, self._title)
            yield Round(self._time, tuple(gpus), tuple(self._processes), driver, cuda)


def _version(pattern: re.Pattern[str], title: str) -> str | None:
    found = pattern.search(title)
    return found[1] if found else None


def _identity(
    index: str, name: str, persistence: str, bus_id: str, display: str, ecc: str
) -> dict[str, Any]:
    return {
        "index": int(index),
        "name": values.text(name),
        # Windows has its driver model here.
        "persistence_mode": {"On": True, "Off": False}.get(persistence),
        "bus_id": bus_id,
        "display_active": values.switch(display),
        "ecc_uncorrected": int(ecc) if ecc.isdecimal() else None,
    }


def _memory(cell: str) -> dict[str, Any]:
    sizes = re.findall(r"\d+MiB", cell)
    if len(sizes) != 2:
        sizes = ["", ""]
    return {
        "memory_used_bytes": values.memory(sizes[0]),
        "memory_total_bytes": values.memory(sizes[1]),
    }


def tables_in(lines: Iterable[NumberedLine], doubts: Doubts) -> Iterator[Round]:
    """Other text between the tables, such as the job's own output, is no loss."""
    table = _PrintedTable("", None)
    time = None
    for number, padded in lines:
        line = padded.strip()
        if TITLE in line:
            yield from table.rounds()
            table, time = _PrintedTable(line, time), None
        elif line.startswith(("|", "+-")):
            try:
                table.add(line)
            except ValueError:
                doubts.skip_line(number, "it is no whole line of a table")
        elif line:
            time = values.moment_in_banner(line) or time
    yield from table.rounds()
