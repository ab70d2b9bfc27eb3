"""Groups of driver calls, each giving some fields of a Gpu by their names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from gputui.collect.nvml.calls import ABSENT, Calls, as_text, plausible_bytes, up_to
from gputui.model.gpu import clock_reasons_of

Fields = dict[str, Any]

_MEMORY_V2 = 0x02000028
_SM_CLOCK = 1
_MEMORY_CLOCK = 2
_CORRECTED = 0
_UNCORRECTED = 1
_SINCE_DRIVER_LOAD = 0
_CORE_SENSOR = 0
_HIGHEST_MHZ = 100_000
_COMPUTE_MODES = {0: "default", 1: "exclusive", 2: "prohibited", 3: "exclusive"}
_RECOVERY_FIELD = 230
_RECOVERY_ACTIONS = {
    0: "none",
    1: "reset",
    2: "reboot",
    4: "drain_and_reset",
    6: "reset",
    7: "reboot",
}


class Memory(NamedTuple):
    used: int | None = None
    total: int | None = None
    reserved: int | None = None


def memory(call: Calls) -> Memory:
    reserved = None
    found = call("GetMemoryInfo", _MEMORY_V2)
    if found:
        reserved = plausible_bytes(found.reserved)
    else:
        found = call("GetMemoryInfo")  # which counts the driver's reservation as used
    total = found and plausible_bytes(found.total)
    if not total:
        return Memory()
    return Memory(up_to(total, found.used), total, reserved)


def identity(call: Calls) -> Fields:
    pci = call("GetPciInfo")
    bus_id = pci and object.__getattribute__(pci, "busId")  # pynvml fails on a byte that is no text
    return {
        "uuid": as_text(call("GetUUID")),
        "name": as_text(call("GetName")),
        "bus_id": as_text(bus_id),
        "minor": up_to(255, call("GetMinorNumber")),
        "clock_max_mhz": up_to(_HIGHEST_MHZ, call("GetMaxClockInfo", _SM_CLOCK)),
    }


def maximums(call: Calls) -> Fields:
    return {
        "memory_clock_max_mhz": up_to(_HIGHEST_MHZ, call("GetMaxClockInfo", _MEMORY_CLOCK)),
        "pcie_generation_max": up_to(16, call("GetMaxPcieLinkGeneration")),
        "pcie_width_max": up_to(64, call("GetMaxPcieLinkWidth")),
    }


def modes(call: Calls) -> Fields:
    return {
        "mig_mode": _flag(_first(call("GetMigMode"))),
        "compute_mode": _COMPUTE_MODES.get(call("GetComputeMode")),
        "persistence_mode": _flag(call("GetPersistenceMode")),
        "display_active": _flag(call("GetDisplayActive")),
    }


def memory_faults(call: Calls) -> Fields:
    found: Fields = dict.fromkeys(["remap_pending", "remap_failed", "retirement_pending"])
    if rows := call("GetRemappedRows"):
        _, _, pending, failed = rows
        found.update(remap_pending=bool(pending), remap_failed=bool(failed))
    elif call.error in ABSENT:  # cards before Ampere retire pages instead
        found["retirement_pending"] = _flag(call("GetRetiredPagesPendingStatus"))
    found["ecc_uncorrected"] = _ecc_errors(call, _UNCORRECTED)
    return found


def recovery(call: Calls) -> Fields:
    """What Xid 154 announces. It stays readable until it has been done."""
    answer = _first(call("GetFieldValues", (_RECOVERY_FIELD,)))
    action = None
    if answer and not answer.nvmlReturn:
        action = _RECOVERY_ACTIONS.get(answer.value.uiVal, "other")
    return {"recovery_action": action}


def corrected_errors(call: Calls) -> Fields:
    return {"ecc_corrected": _ecc_errors(call, _CORRECTED)}


def limit_and_fan(call: Calls) -> Fields:
    return {
        "power_limit_watts": watts(call("GetEnforcedPowerLimit")) or None,
        "fan_percent": up_to(500, call("GetFanSpeed")),
    }


def performance_state(call: Calls) -> Fields:
    return {
        "memory_clock_mhz": up_to(_HIGHEST_MHZ, call("GetClockInfo", _MEMORY_CLOCK)),
        "pstate": up_to(15, call("GetPerformanceState")),
    }


def link(call: Calls) -> Fields:
    return {
        "pcie_generation": up_to(16, call("GetCurrPcieLinkGeneration")) or None,
        "pcie_width": up_to(64, call("GetCurrPcieLinkWidth")) or None,
    }


def video(call: Calls) -> Fields:
    return {
        "encoder_percent": up_to(100, _first(call("GetEncoderUtilization"))),
        "decoder_percent": up_to(100, _first(call("GetDecoderUtilization"))),
    }


def temperature(call: Calls) -> Fields:
    celsius = call.either("GetTemperatureV", "GetTemperature", _CORE_SENSOR)
    return {"temperature_celsius": up_to(200, celsius)}


def utilization(call: Calls) -> Fields:
    rates = call("GetUtilizationRates")
    return {
        "utilization_percent": rates and up_to(100, rates.gpu),
        "memory_bandwidth_percent": rates and up_to(100, rates.memory),
    }


def power_and_clock(call: Calls) -> Fields:
    reasons = call.either("GetCurrentClocksEventReasons", "GetCurrentClocksThrottleReasons")
    if reasons is not None:
        reasons = clock_reasons_of(reasons)
    return {
        "clock_reasons": reasons,
        "clock_mhz": up_to(_HIGHEST_MHZ, call("GetClockInfo", _SM_CLOCK)),
        "power_watts": watts(call("GetPowerUsage")),
    }


def watts(milliwatts: float | None) -> float | None:
    if milliwatts is None or milliwatts > 20_000_000:
        return None
    return float(round(milliwatts / 1000))


def _ecc_errors(call: Calls, kind: int) -> int | None:
    return up_to(2**60, call("GetTotalEccErrors", kind, _SINCE_DRIVER_LOAD))


def _flag(value: int | None) -> bool | None:
    if value is None:
        return None
    return bool(value)


def _first(values: Sequence[Any] | None) -> Any:
    if not values:
        return None
    return values[0]
