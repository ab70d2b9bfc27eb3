"""A stand-in nvidia-smi. It reads the stand-in driver's state file itself, and shares no code with gputui.

$TESTNODE_SMI is JSON that replaces its answers by field; null makes it refuse the field, as older versions do.
"""

import json
import os
import sys
from pathlib import Path

MIB = 2**20
NOT_AVAILABLE = {"!4": "[Insufficient Permissions]", "!15": "[GPU is lost]"}


def mib(text):
    return str(int(text) // MIB)


def watts(text):
    return f"{int(text) / 1000:.2f}"


def words(*names):
    return lambda text: names[int(text)]


SWITCH, ANSWER = words("Disabled", "Enabled"), words("No", "Yes")
# Keys that the driver gives in one call with another, and so not without it.
ONE_CALL = {
    "memory_used": "memory_total",
    "memory_reserved": "memory_total",
    "memory_utilization": "utilization",
    "remap_failed": "remap_pending",
}
FIELDS = {
    "index": ("index", str),
    "name": ("name", str),
    "uuid": ("uuid", str),
    "pci.bus_id": ("bus_id", str),
    "memory.total": ("memory_total", mib),
    "memory.used": ("memory_used", mib),
    "memory.reserved": ("memory_reserved", mib),
    "utilization.gpu": ("utilization", str),
    "utilization.memory": ("memory_utilization", str),
    "utilization.encoder": ("encoder", str),
    "utilization.decoder": ("decoder", str),
    "temperature.gpu": ("temperature", str),
    "fan.speed": ("fan", str),
    "power.draw": ("power", watts),
    "enforced.power.limit": ("power_limit", watts),
    "clocks.sm": ("clock", str),
    "clocks.max.sm": ("clock_max", str),
    "clocks.mem": ("memory_clock", str),
    "clocks.max.mem": ("memory_clock_max", str),
    "clocks_throttle_reasons.active": ("clock_reasons", lambda text: f"0x{int(text):016X}"),
    "pstate": ("pstate", "P{}".format),
    "pcie.link.gen.current": ("pcie_gen", str),
    "pcie.link.gen.max": ("pcie_gen_max", str),
    "pcie.link.width.current": ("pcie_width", str),
    "pcie.link.width.max": ("pcie_width_max", str),
    "ecc.errors.corrected.volatile.total": ("ecc_corrected", str),
    "ecc.errors.uncorrected.volatile.total": ("ecc_uncorrected", str),
    "retired_pages.pending": ("retirement_pending", ANSWER),
    "remapped_rows.pending": ("remap_pending", ANSWER),
    "remapped_rows.failure": ("remap_failed", ANSWER),
    "compute_mode": ("compute_mode", words("Default", "Exclusive_Thread", "Prohibited", "Exclusive_Process")),
    "persistence_mode": ("persistence", SWITCH),
    "display_active": ("display", SWITCH),
    "mig.mode.current": ("mig", SWITCH),
}


def install(folder):
    """Returns a PATH that finds it."""
    program = folder / "nvidia-smi"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{__file__}" "$@"\n')
    program.chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def records(kind):
    for line in Path(os.environ["TESTNODE_STATE"]).read_text().splitlines():
        first, *pairs = line.split("\t")
        if first == kind:
            yield dict(pair.split("=", 1) for pair in pairs)


def cell(gpu, field):
    key, shown = FIELDS[field]
    value = gpu.get(key, "!3")
    first_half = gpu.get(ONE_CALL.get(key, key), "!3")
    if first_half.startswith("!"):
        value = first_half
    if value.startswith("!"):
        return NOT_AVAILABLE.get(value, "[N/A]")
    return shown(value)


def query_gpus(fields, replaced):
    (system,) = records("system")
    if system["driver"] < "510":
        replaced = {"memory.reserved": None, **replaced}
    for field in fields:
        if field not in FIELDS or replaced.get(field, "") is None:
            print(f'Field "{field}" is not a valid field to query.\n')
            sys.exit(2)
    for gpu in records("gpu"):
        if "parent" not in gpu:
            print(", ".join(replaced.get(field) or cell(gpu, field) for field in fields))


def query_processes(replaced):
    for process in records("process"):
        if process["type"] != "G":
            memory = mib(process["memory"]) if "memory" in process else "[N/A]"
            print(f"{replaced.get('pid', process['pid'])}, {memory}")


def print_xml():
    gpus = list(records("gpu"))
    print('<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">\n<nvidia_smi_log>')
    for gpu in gpus:
        if "parent" in gpu:
            continue
        print("<gpu><mig_devices>")
        for part in gpus:
            if part.get("parent") == gpu["index"]:
                sizes = f"<total>{mib(part['memory_total'])} MiB</total><used>{mib(part['memory_used'])} MiB</used>"
                print(
                    f"<mig_device><index>{part['index']}</index><fb_memory_usage>{sizes}</fb_memory_usage></mig_device>"
                )
        print("</mig_devices></gpu>")
    print("</nvidia_smi_log>")


def main(option):
    replaced = json.loads(os.environ.get("TESTNODE_SMI", "{}"))
    name, _, fields = option.partition("=")
    if name == "--query-gpu":
        query_gpus(fields.split(","), replaced)
    elif name == "--query-compute-apps":
        query_processes(replaced)
    elif name == "-L":
        for gpu in records("gpu"):
            if "parent" not in gpu:
                print(f"GPU {gpu['index']}: {gpu['name']} (UUID: {gpu['uuid']})")
    else:
        print_xml()


if __name__ == "__main__":
    main(sys.argv[1])
