"""What limits a GPU now, and how much room it has for more work."""

from __future__ import annotations

from gputui.base import units
from gputui.findings.bottleneck import bottleneck, room_beside
from gputui.findings.window import Means
from gputui.findings.wording import sentences
from gputui.history.gpu import GpuHistory
from gputui.model import metrics, thresholds
from gputui.model.gpu import Gpu


def _lately(history: GpuHistory, moment: float) -> Means:
    return Means({history: [(moment - thresholds.ROOM_MEAN_SECONDS, moment)]})


def what_limits(history: GpuHistory, gpu: Gpu, moment: float) -> str | None:
    if history.spun_at(moment):
        return None
    found = bottleneck(_lately(history, moment), gpu)
    return found.message if found else None


def room_for_more(history: GpuHistory, gpu: Gpu, moment: float) -> str:
    """The room in memory and in compute, whatever the findings."""
    free = gpu.memory_free_bytes
    memory = "Free memory is unknown" if free is None else f"{units.size(free)} of memory is free"
    if history.spun_at(moment):
        return f"{memory}, and its compute is taken up by a kernel that only waits."
    means = _lately(history, moment)
    room = room_beside(means, gpu, gpu.memory_used_bytes or 0, gpu.process_count or 0)
    verdict = room.message if room else None
    return sentences(f"{memory}, and {_compute_room(means, gpu)}.", verdict)


def _compute_room(means: Means, gpu: Gpu) -> str:
    utilization = means.of(metrics.UTILIZATION)
    if utilization is None or gpu.utilization_percent is None:
        return "how much compute is in use cannot be read"
    if (sm_activity := means.of(metrics.SM_ACTIVITY)) is not None:
        return f"about {100 - sm_activity:.0f}% of the compute is unused, going by SM activity"
    watts, limit = means.of(metrics.POWER), gpu.power_limit_watts
    room = f"no kernel runs for {100 - utilization:.0f}% of the time"
    if watts is not None and limit:
        room += f", at {watts / limit:.0%} of the power limit"
    return room
