"""Timelines for the rules. `at` gives each moment's GPUs, or its GPUs and processes, or None for a gap."""

from gputui.base.units import GIB
from gputui.report.builder import ReportBuilder
from tests.timelines import START, gpu, process, snapshot, watched

OLD = {"running_seconds": 86400}
HOT = {"clock_reasons": ("hardware_thermal", "hardware_slowdown"), "clock_mhz": 990}


def training(index=0, **values):
    return gpu(index, **{"util": 92, "power_watts": 540.0, "memory_bandwidth_percent": 45, **values})


def spinning(index=0, **values):
    return gpu(index, **{"util": 100, "power_watts": 146.0, "memory_bandwidth_percent": 0, **values})


def resting(index=0, **values):
    return gpu(index, **{"util": 0, "power_watts": 118.0, "memory_bandwidth_percent": 0, **values})


def empty(index=0, **values):
    return resting(index, **{"memory_used_bytes": 0, "process_count": 0, "power_watts": 70.0, **values})


def rank(number, **values):
    return process(100 + number, number, **{"rank": number, **values})


def ranks(count=4, **values):
    return [rank(number, **values) for number in range(count)]


def alone(command="python train.py", **values):
    """A process outside any job."""
    return process(**{"job": None, "command": command, "gpu_memory_bytes": 6 * GIB, **values})


def checkpointing(saving, count=4):
    """Rank 0 writes a file while the others wait for it."""
    if not saving:
        return [training(index) for index in range(count)]
    return [resting(0, util=3, power_watts=139.0), *(spinning(index) for index in range(1, count))]


def samples(at, seconds=400, interval=2, host="gpu01", **values):
    for t in range(0, seconds, interval):
        parts = at(t)
        if parts is None:
            continue
        gpus, processes = parts if isinstance(parts, tuple) else (parts, None)
        yield snapshot(t, gpus, processes, host, interval, **values)


def findings(at, seconds=400, interval=2, patience=120, **values):
    """Those of the report. The live view must end on the same warnings."""
    builder = ReportBuilder(watched([], patience))
    for sample in samples(at, seconds, interval, **values):
        builder.pipeline.add(sample)
    found = builder.build(None).findings
    assert open_warnings(found) == open_warnings(builder.pipeline.log.active())
    return found


def open_warnings(findings):
    return {(each.kind, each.gpus) for each in findings if each.is_trouble and each.until is None}


def kinds(at, seconds=400, interval=2):
    return [(finding.kind, finding.severity) for finding in findings(at, seconds, interval)]


def only(at, seconds=400, interval=2, **values):
    found = findings(at, seconds, interval, **values)
    assert len(found) == 1, found
    return found[0]


def began(finding):
    return finding.since - START
