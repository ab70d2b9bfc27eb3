"""Reads the GPUs in rounds, and tells apart a slow driver, a stuck GPU and a stuck driver."""

from __future__ import annotations

import time

from msgspec.structs import replace

from gputui.base.background import BackgroundCalls
from gputui.collect.nvml.calls import Call, CallTimer
from gputui.collect.nvml.device import Device, Reading, Wanted
from gputui.collect.nvml.library import Driver
from gputui.model.gpu import DRIVER_NOT_RESPONDING, NOT_RESPONDING

_QUIET_SECONDS = 0.3  # with no call returning, a round goes on without the rest
_STUCK_SECONDS = 1.9  # just under two ticks
_WAKE_SECONDS = 15.0  # for a GPU's first calls, where it may be asleep
_DRIVER_STUCK_SECONDS = 10.0
_DRIVER_STUCK_AT_START_SECONDS = 20.0
_RETRY_SECONDS = 0.5
_POLL_SECONDS = 0.1


class GpuReader:
    def __init__(
        self, driver: Driver, wanted: Wanted, patient: bool, log: list[Call] | None = None
    ) -> None:
        """A `patient` reader gives each GPU long to wake. `log` gets every call."""
        self.devices: list[Device] = []
        for index in range(driver.gpu_count):
            self.devices.append(Device(index, driver, wanted, CallTimer(log)))
        self.round_seconds = 0.0  # how long the driver took over the latest round
        self._patient = patient
        self._calls = BackgroundCalls(Device.read, most_threads=len(self.devices))
        self._latest: dict[Device, Reading] = {}
        self._started_at = time.monotonic()

    @property
    def answered_at(self) -> float:
        return max(self._started_at, *(device.timer.answered_at for device in self.devices))

    def read(self) -> list[Reading]:
        """One for each device. It waits for as long as calls are returning."""
        began = time.monotonic()
        self._calls.submit(self.devices)
        while not self._calls.is_done:
            was_worth_waiting = self._is_worth_waiting(began)
            self._latest.update(self._calls.wait(_POLL_SECONDS))
            # Asked twice, or a time of being suspended would pass for the driver's silence.
            if not was_worth_waiting and not self._is_worth_waiting(began):
                break
        self.round_seconds = max(self.answered_at - began, 0)
        return [self._reading_of(device, began) for device in self.devices]

    def read_until_settled(self) -> list[Reading]:
        """Goes on until each GPU has either answered or is known to be stuck."""
        readings = self.read()
        deadline = time.monotonic() + _DRIVER_STUCK_AT_START_SECONDS
        while any(reading.gpu.is_late for reading in readings) and time.monotonic() < deadline:
            time.sleep(_RETRY_SECONDS)
            readings = self.read()
        return readings

    def add_rates(self, readings: list[Reading]) -> list[Reading]:
        """Completes first readings with the figures that take two looks."""
        for device, reading in zip(self.devices, readings):
            if not reading.gpu.error and not reading.gpu.stale_seconds:
                device.only_add_rates_to(reading)
        return self.read()

    def _silent_seconds(self) -> float:
        """Since any call began or returned."""
        asked_at = max(device.timer.started_at for device in self.devices)
        return time.monotonic() - max(asked_at, self.answered_at)

    def _is_worth_waiting(self, began: float) -> bool:
        quiet = min(self._silent_seconds(), time.monotonic() - began)
        if not self._latest:
            return quiet < _DRIVER_STUCK_AT_START_SECONDS  # there is nothing to show yet
        last_to_answer = max(self.devices, key=lambda device: device.timer.answered_at)
        usual = min(2 * last_to_answer.timer.answer_seconds, _STUCK_SECONDS)
        return quiet < max(usual, _QUIET_SECONDS)

    def _reading_of(self, device: Device, round_began: float) -> Reading:
        reading = self._latest.get(device)
        if reading is None:
            reading = Reading(device.known.unread(None, None), [], {}, self._started_at)
        elif reading.taken_at >= round_began:
            return reading
        age = max(round(time.monotonic() - reading.taken_at, 1), 0.1)
        if error := self._why_stuck(device):
            return Reading(device.known.unread(error, age), [], {}, reading.taken_at)
        return reading._replace(gpu=replace(reading.gpu, stale_seconds=age))

    def _why_stuck(self, device: Device) -> str | None:
        if self._silent_seconds() >= _DRIVER_STUCK_SECONDS:
            if len(self.devices) == 1:
                return NOT_RESPONDING
            return DRIVER_NOT_RESPONDING
        if self._overtaken_seconds(device) >= self._allowed_seconds(device):
            return NOT_RESPONDING
        return None

    def _overtaken_seconds(self, device: Device) -> float:
        """How much later than its pending call another GPU's could begin, and still be answered.

        A call that merely queues behind others is never overtaken for long.
        """
        overtaking_began = 0.0
        for other in self.devices:
            timer = other.timer
            overtaking_began = max(overtaking_began, timer.answered_at - timer.answer_seconds)
        if not device.timer.pending:
            return 0
        return overtaking_began - device.timer.started_at

    def _allowed_seconds(self, device: Device) -> float:
        if device in self._latest:
            return _STUCK_SECONDS
        gpus_sleep = any(other.known.persistence_mode is False for other in self.devices)
        if self._patient or gpus_sleep:
            return _WAKE_SECONDS
        return _STUCK_SECONDS
