"""The one place that says what a GPU is doing at a moment.

Utilization is the share of time in which any kernel ran. A rank that waits for the others does so
in a kernel, so it reads 100%. What gives it away is that it moves no memory and draws little power.
"""

from __future__ import annotations

import math
from enum import Enum

from gputui.model import thresholds
from gputui.model.gpu import Gpu


class Activity(Enum):
    WORKING = "working"
    SPINNING = "spinning"
    IDLE = "idle"
    UNKNOWN = "unknown"


# These are read for every GPU of every sample, and an Enum is ten times as slow to look in.
WORKING, SPINNING, IDLE, UNKNOWN = Activity


class PowerRange:
    """What the cards of one model on one host were seen to draw, since a waiting card may never idle."""

    def __init__(self) -> None:
        self.idle_watts: float | None = None
        self.peak_watts = 0.0


class ActivityReader:
    """Reads one GPU's samples in order, and learns from them what idle looks like."""

    def __init__(self, power: PowerRange) -> None:
        self._power = power
        self._resting_watts: list[float] = []  # the last readings of the present rest
        self._rest_is_measured = False
        self.moved_memory = False
        self._working_sm_activity: float | None = None

    def read(self, gpu: Gpu) -> Activity:
        utilization = gpu.utilization_percent
        if utilization is None:
            return UNKNOWN
        if utilization <= thresholds.RESTING_PERCENT:
            return self._read_rest(gpu)
        if self._resting_watts:
            self._end_rest()
        watts = gpu.power_watts
        if watts and watts > self._power.peak_watts:
            self._power.peak_watts = watts
        if (gpu.memory_bandwidth_percent or 0) > thresholds.STILL_MEMORY_PERCENT:
            self.moved_memory = True
            self._working_sm_activity = gpu.sm_activity_percent
            return WORKING
        if utilization >= thresholds.SPINNING_PERCENT and self._spins(gpu):
            return SPINNING
        return WORKING

    def is_near_idle(self, gpu: Gpu) -> bool:
        """Whether its power alone would say that it spins."""
        most_watts = self._most_spinning_watts(gpu, thresholds.SPINNING_POWER_SHARE)
        return (gpu.power_watts or math.inf) <= most_watts

    def _read_rest(self, gpu: Gpu) -> Activity:
        memory = gpu.memory_used_bytes
        if memory is not None and memory < thresholds.CONTEXT_BYTES:
            self._end_rest()  # an empty card sleeps more deeply than one that waits
            self.moved_memory = False
        elif gpu.power_watts and not self._rest_is_measured:
            self._learn_idle_power(gpu.power_watts, gpu.power_limit_watts)
        if gpu.utilization_percent or gpu.encoder_percent or gpu.decoder_percent:
            return WORKING
        return IDLE

    def _end_rest(self) -> None:
        self._resting_watts = []
        self._rest_is_measured = False

    def _learn_idle_power(self, watts: float, limit: float | None) -> None:
        """Takes the first level of a rest. Power lags behind utilization, and later the card dozes off."""
        readings = self._resting_watts = [*self._resting_watts, watts][-thresholds.LEVEL_READINGS :]
        is_level = max(readings) <= min(readings) * thresholds.LEVEL_POWER_SPREAD
        if len(readings) < thresholds.LEVEL_READINGS or not is_level:
            return
        if limit and watts > limit * thresholds.HIGHEST_IDLE_SHARE:
            return
        self._power.idle_watts = watts
        self._rest_is_measured = True

    def _spins(self, gpu: Gpu) -> bool:
        """For a GPU near 100% that is not known to move memory."""
        sm_activity = gpu.sm_activity_percent
        if sm_activity == self._working_sm_activity:
            sm_activity = None  # it is not read on every tick, so this dates from the work
        if (sm_activity or 0) > thresholds.SPINNING_SM_PERCENT or _is_slowed(gpu):
            return False
        has_second_sign = sm_activity is not None or gpu.memory_bandwidth_percent is not None
        if not gpu.power_watts:
            # A Jetson reads a bandwidth of 0 whatever it does.
            is_telling = self.moved_memory or sm_activity is not None
            return is_telling and gpu.memory_bandwidth_percent == 0
        if not has_second_sign and (gpu.utilization_percent or 0) < thresholds.UNBROKEN_PERCENT:
            return False
        return gpu.power_watts <= self._most_spinning_watts(gpu, self._most_spinning_share(gpu))

    def _most_spinning_share(self, gpu: Gpu) -> float:
        """The more that memory traffic says, the less rests on power."""
        if gpu.memory_bandwidth_percent is None:
            return thresholds.SPINNING_POWER_SHARE
        if self.moved_memory:
            return thresholds.STOPPED_MEMORY_POWER_SHARE
        return thresholds.STILL_MEMORY_POWER_SHARE

    def _most_spinning_watts(self, gpu: Gpu, share: float) -> float:
        top = gpu.power_limit_watts or self._power.peak_watts
        most = top * share
        idle = self._power.idle_watts
        if idle is None:
            return most
        by_factor = idle * thresholds.NEAR_IDLE_FACTOR
        by_range = idle + (top - idle) * thresholds.NEAR_IDLE_SHARE
        near_idle = max(by_factor, by_range)
        return max(most, near_idle)


def _is_slowed(gpu: Gpu) -> bool:
    """A spinning card runs at its full clock. One that is held back has another reason to draw little."""
    if gpu.clock_reasons and "power_cap" in gpu.clock_reasons:
        return True
    if gpu.clock_mhz is None or not gpu.clock_max_mhz:
        return False
    return gpu.clock_mhz < gpu.clock_max_mhz * thresholds.SPINNING_CLOCK_SHARE
