"""What goes on on the node. The first line of each docstring is shown by `python -m tests.standin`."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from typing import Any

from tests.standin.node import MIB, Delays, Process, Scenario

# Accounts that every Debian system has, and a uid with no name. They apply when run as root.
GAMES, MAIL, NEWS, NAMELESS = 5, 8, 9, 54321
IDLE, POWER_CAP, HW_SLOWDOWN, SW_THERMAL, HW_THERMAL, POWER_BRAKE = 0x1, 0x4, 0x8, 0x20, 0x40, 0x80
SCENARIOS: dict[str, Callable[[], Scenario]] = {}


def scenario(function: Callable[[], Scenario]) -> Callable[[], Scenario]:
    SCENARIOS[function.__name__] = function
    return function


def wobble(centre: float, spread: float, seed: int) -> Callable[[float], float]:
    def value(t: float) -> float:
        noise = random.Random(seed * 100_003 + int(t * 4)).uniform(-1, 1)
        return centre + spread * (math.sin(t / 5 + seed) + noise) / 2

    return value


def switch(at: float, before: Any, after: Any) -> Callable[[float], Any]:
    def value(t: float) -> Any:
        chosen = before if t < at else after
        return chosen(t) if callable(chosen) else chosen

    return value


def gpu(i: int, name: str, memory_mib: int, limit_w: int | None, **values: Any) -> dict[str, Any]:
    """An idle, healthy data-centre GPU, with `values` laid over it."""
    limit = limit_w and limit_w * 1000
    return {
        "handle": 1, "processes": 1, "process_utilization": 1, "index": i, "minor": i, "name": name,
        "uuid": f"GPU-{0x5EED0000 + i:08x}-1111-2222-3333-{i:012x}", "serial": 1650000000000 + i,
        "bus_id": f"00000000:{0x18 + 8 * i:02X}:00.0", "architecture": 7, "capability": 80,
        "memory_total": memory_mib * MIB, "memory_reserved": 0, "utilization": 0, "memory_utilization": 0,
        "encoder": 0, "decoder": 0, "temperature": 31, "temperature_max": 87, "temperature_slowdown": 89,
        "temperature_shutdown": 92, "power": 55_000, "power_limit": limit, "power_limit_default": limit,
        "clock": 1410, "clock_max": 1410, "memory_clock": 1215, "memory_clock_max": 1215, "clock_reasons": 0, "pstate": 0,
        "pcie_gen": 4, "pcie_gen_max": 4, "pcie_width": 16, "pcie_width_max": 16, "pcie_replays": 0,
        "pcie_tx": 0, "pcie_rx": 0, "persistence": 1, "compute_mode": 0, "display": 0,
        "ecc_corrected": 0, "ecc_uncorrected": 0, "remap_pending": 0, "remap_failed": 0, "xid": 0, "mig": 0, "mig_max": 0,
        **values,
    }  # fmt: skip


def working_h100(i: int, **values: Any) -> dict[str, Any]:
    working = {
        "architecture": 9, "capability": 90, "memory_reserved": 480 * MIB, "pcie_gen": 5, "pcie_gen_max": 5,
        "utilization": wobble(85, 15, i), "memory_utilization": wobble(45, 15, i), "clock": 1980,
        "clock_max": 1980, "memory_clock": 2619, "memory_clock_max": 2619, "temperature": wobble(64, 3, i),
        "power": wobble(560_000, 90_000, i), "pcie_tx": wobble(4e5, 3e5, i), "pcie_rx": wobble(2e6, 1e6, i),
        "gpm_1": wobble(85, 15, i), "gpm_2": wobble(74, 12, i), "gpm_3": wobble(31, 6, i),
        "gpm_5": wobble(42, 9, i), "gpm_10": wobble(38, 9, i), "gpm_11": 0, "gpm_12": wobble(6, 2, i),
        "gpm_20": wobble(390, 290, i),
        "gpm_21": wobble(1950, 970, i), "gpm_60": wobble(41_000, 9_000, i), "gpm_61": wobble(41_000, 9_000, i),
        "field_91": 18, "field_138": lambda t: t * 41_000 * 1024, "field_139": lambda t: t * 41_000 * 1024,
    }  # fmt: skip
    return gpu(i, "NVIDIA H100 80GB HBM3", 81559, 700, **{**working, **values})


def trainer(i: int, memory_mib: Any = 61_000, **values: Any) -> Process:
    argv = ["/opt/conda/envs/llm/bin/python", "-u", "train.py", "--config", "configs/7b.yaml", f"--local-rank={i}"]
    return Process([i], argv, memory_mib, **{"uid": GAMES, "job": 8054170, **values})


def shared_node(gpus: int, each: int) -> Scenario:
    uids = [0, GAMES, MAIL, NEWS]
    processes = [
        trainer(i, 64_000 // each - 7 * k, uid=uids[i // 2 % 4], job=8054170 + i // 2, share=1 / min(each, 20))
        for i in range(gpus)
        for k in range(each)
    ]
    return Scenario([working_h100(i) for i in range(gpus)], processes)


@scenario
def busy() -> Scenario:
    """8 healthy H100s, 32 processes, 4 users: the benchmark's usual size."""
    return shared_node(8, 4)


@scenario
def crowded() -> Scenario:
    """8 H100s and 320 processes: ten times the usual size."""
    return shared_node(8, 40)


@scenario
def huge() -> Scenario:
    """16 H100s and 1,024 processes."""
    return shared_node(16, 64)


@scenario
def spinning() -> Scenario:
    """Like crowded, but no process sleeps through a whole tick."""
    node = shared_node(8, 40)
    for process in node.processes:
        process.env["TESTNODE_STIR"] = "1"
    return node


def half_used(delays: Delays) -> Scenario:
    working = [working_h100(i) for i in range(4)]
    unused = [gpu(i, "NVIDIA H100 80GB HBM3", 81559, 700) for i in range(4, 8)]
    return Scenario(working + unused, [trainer(i) for i in range(4)], delays=delays)


@scenario
def sluggish() -> Scenario:
    """8 sound H100s, half of them free, behind a driver that answers one call each 20 ms."""
    return half_used(Delays(call_ms=20))


@scenario
def asleep() -> Scenario:
    """The same GPUs, asleep: starting the driver takes 5 s, and waking each GPU half a second."""
    return half_used(Delays(call_ms=1, init_ms=5000, wake_ms=500))


@scenario
def stall() -> Scenario:
    """Four M2090s, two NAMD ranks each, no fan, temperature or power limit; all drop to 0% at 10 s."""
    missing = dict.fromkeys(["temperature", "temperature_max", "temperature_slowdown", "temperature_shutdown",
                             "process_utilization", "energy", "clock_reasons", "mig", "mig_max", "remap_pending",
                             "pcie_tx", "pcie_rx", "encoder", "decoder", "architecture"])  # fmt: skip
    gpus = [
        gpu(i, "Tesla M2090", 5375, None, **missing, memory_unowned=16 * MIB, persistence=0, capability=20,
            utilization=switch(10, busy, 0), power=switch(10, watts * 1000, 79_000))
        for i, (busy, watts) in enumerate([(65, 81), (70, 106), (65, 90), (67, 112)])
    ]  # fmt: skip
    argv = ["/apps/NAMD_2.8_Source/Linux-x86_64-g++.cudanet/namd2", "+idlepoll", "md.conf"]
    return Scenario(gpus, [Process([i // 2], argv, 71, GAMES, 35448, cpu=2) for i in range(8)], "450.248.02")


@scenario
def light() -> Scenario:
    """Four exclusive-mode K20s: two tiny AMBER jobs above 70% utilization, two GPUs free."""
    rows = [(77, 98, 40, 0), (72, 106, 41, 0), (0, 16, 26, 8), (0, 15, 27, 8)]
    gpus = [
        gpu(i, "Tesla K20m", 4799, 225, utilization=busy, power=watts * 1000, temperature=celsius, pstate=pstate,
            compute_mode=3, memory_unowned=(15 if busy else 13) * MIB, process_utilization=None, energy=None,
            mig=None, mig_max=None, remap_pending=None, clock_reasons=0 if busy else IDLE, capability=35,
            clock=705 if busy else 324, clock_max=758, pcie_gen=2 if busy else 1, pcie_gen_max=2, architecture=2)
        for i, (busy, watts, celsius, pstate) in enumerate(rows)
    ]  # fmt: skip
    argv = ["pmemd.cuda.MPI", "-O", "-i", "md.in"]
    return Scenario(gpus, [Process([0], argv, 190, MAIL), Process([1], argv, 238, MAIL)], "470.256.02")


@scenario
def srun() -> Scenario:
    """One V100 on driver 470 (no _v3 process lists, no _v2 memory): 30%, 848 MiB, one 338 MiB process."""
    v100 = gpu(0, "Tesla V100-PCIE-16GB", 16160, 250, utilization=30, power=36_000, temperature=33, minor=2,
               memory_unowned=510 * MIB, persistence=0, mig=None, mig_max=None, remap_pending=None)  # fmt: skip
    process = Process([0], ["/home/lab/Programs/OpenDBA/openDBA"], 338, GAMES, 12345678)
    return Scenario([v100], [process], "470.57.02", {"cuda": 11040})


@scenario
def oversized() -> Scenario:
    """Two A100s: a job on GPU 1 uses 35% of its time and 2,683 of 40,960 MiB."""
    a100 = ("NVIDIA A100-PCIE-40GB", 40960, 250)
    gpus = [gpu(0, *a100, clock_reasons=IDLE), gpu(1, *a100, utilization=35, power=71_000, memory_unowned=3 * MIB)]
    return Scenario(gpus, [Process([1], ["python", "fit.py"], 2680, GAMES, 8054170, cpu=10)], "530.30.02")


@scenario
def thermal() -> Scenario:
    """One job on four H100s; GPU 2 is hot and runs at half the clock."""
    hot = {"temperature": 90, "clock": 990, "clock_reasons": SW_THERMAL | HW_THERMAL | HW_SLOWDOWN, "utilization": 100}
    return Scenario([working_h100(i, **(hot if i == 2 else {})) for i in range(4)], [trainer(i) for i in range(4)])


@scenario
def narrow() -> Scenario:
    """One job on four H100s; GPU 3 has a PCIe link of 4 lanes out of 16."""
    gpus = [working_h100(i, pcie_width=4 if i == 3 else 16) for i in range(4)]
    return Scenario(gpus, [trainer(i) for i in range(4)])


@scenario
def leak() -> Scenario:
    """One H100 whose process gains 400 MiB a second until the memory is full."""
    return Scenario([working_h100(0)], [trainer(0, lambda t: min(40_000 + 400 * t, 81_000))])


@scenario
def failing() -> Scenario:
    """Two H100s; at 5 s GPU 1 raises Xid 48, counts two uncorrected ECC errors and wants a row remapped."""
    faults = {"xid": switch(5, 0, 48), "ecc_uncorrected": switch(5, 0, 2), "remap_pending": switch(5, 0, 1)}
    return Scenario([working_h100(0), working_h100(1, **faults)], [trainer(0), trainer(1)])


@scenario
def mig() -> Scenario:
    """An A100 split into three MIG instances, beside a whole A100."""
    a100 = ("NVIDIA A100-SXM4-40GB", 40960, 400)
    split = gpu(0, *a100, mig=1, mig_max=7, utilization=None, process_utilization=None, encoder=None, decoder=None)
    instances = [
        {"parent": 0, "handle": 1, "processes": 1, "index": k, "instance": instance, "compute_instance": 0,
         "name": f"{a100[0]} MIG {profile}", "uuid": f"MIG-{k:08x}-aaaa-bbbb-cccc-dddddddddddd",
         "memory_total": total * MIB, "memory_used": used * MIB, "memory_reserved": 0}
        for k, (instance, profile, total, used) in enumerate([(2, "3g.20gb", 19968, 9037), (3, "2g.10gb", 9856, 4025),
                                                              (9, "1g.5gb", 4864, 12)])
    ]  # fmt: skip
    processes = [
        trainer(0, 9000, instance=2),
        trainer(0, 4000, instance=3, uid=MAIL, job=77),
        trainer(1, 30_000, job=78),
    ]
    return Scenario([split, gpu(1, *a100, utilization=90, power=300_000), *instances], processes)


@scenario
def confined() -> Scenario:
    """The same, as an ordinary user sees it: the split GPU itself refuses memory and process queries."""
    node = mig()
    node.gpus[0].update(memory_total="!4", processes="!4")
    return node


@scenario
def sliced() -> Scenario:
    """An H100 in four slices: training in FP32, decoding, a job that stops at 10 s, and a free one."""
    name = "NVIDIA H100 80GB HBM3"
    split = gpu(0, name, 81559, 700, mig=1, mig_max=7, utilization=None, process_utilization=None, power=390_000)
    stops = {"gpm_1": switch(10, 91, 0), "gpm_2": switch(10, 77, 0), "gpm_5": switch(10, 56, 0)}
    parts = [
        (2, "3g.40gb", 40448, 9107, {"gpm_1": 98, "gpm_2": 94, "gpm_3": 41, "gpm_10": 13, "gpm_12": 67}),
        (3, "2g.20gb", 20096, 16_071, {"gpm_1": 96, "gpm_2": 71, "gpm_3": 22, "gpm_5": 8, "gpm_10": 73, "gpm_12": 2}),
        (9, "1g.10gb", 9984, 4036, stops),
        (10, "1g.10gb", 9984, 12, {}),
    ]
    instances = [
        {"parent": 0, "handle": 1, "processes": 1, "index": k, "instance": instance, "compute_instance": 0,
         "name": f"{name} MIG {profile}", "uuid": f"MIG-{k:08x}-aaaa-bbbb-cccc-dddddddddddd",
         "memory_total": total * MIB, "memory_used": used * MIB, "memory_reserved": 0,
         **{f"gpm_{metric}": 0 for metric in (1, 2, 3, 5, 10, 11, 12)}, **pipes}
        for k, (instance, profile, total, used, pipes) in enumerate(parts)
    ]  # fmt: skip
    processes = [
        trainer(0, 9000, instance=2),
        Process([0], ["python", "generate.py"], 16_000, MAIL, 77, instance=3),
        trainer(0, 4000, instance=9, uid=NEWS, job=78),
    ]
    return Scenario([split, *instances], processes)


@scenario
def r535() -> Scenario:
    """Driver 535.54: version 3 process records have another size, so all but the first read as garbage."""
    processes = [trainer(0, 1000 * k, share=0.25) for k in range(1, 5)]
    return Scenario([working_h100(0)], processes, "535.54.03", {"v3_record_bytes": 32})


@scenario
def junk() -> Scenario:
    """A name that is not UTF-8 (as under WSL), PIDs 0 and 2**32-1, and a process utilization of 4000%."""
    card = gpu(0, "\udcf8\udc95", 24564, 450, utilization=80, fan=112, power=300_000)
    nonsense = [Process([0], ["none"], 1, foreign_pid=pid, share=0) for pid in (0, 2**32 - 1)]
    return Scenario([card], [trainer(0, 9000, share=50), *nonsense])


@scenario
def unified() -> Scenario:
    """A GB10, which shares the host's memory: no memory figures, no power limit, no PCIe traffic."""
    gb10 = gpu(0, "NVIDIA GB10", 0, None, memory_total=None, utilization=96, power=61_000, pcie_tx=None, pcie_rx=None)
    return Scenario([gb10], [trainer(0, 42_000)])


@scenario
def lost() -> Scenario:
    """Four H100s; GPU 1 is off the bus from the start, and GPU 2 from 5 s to 15 s."""
    faults = {1: "!15", 2: lambda t: "!15" if 5 <= t < 15 else None}
    return Scenario([working_h100(i, all=faults.get(i)) for i in range(4)], [trainer(i) for i in range(4)])


@scenario
def hang() -> Scenario:
    """Four H100s; from 5 s on, every query of GPU 1 blocks for good."""
    gpus = [working_h100(i, all=switch(5, None, "hang") if i == 1 else None) for i in range(4)]
    return Scenario(gpus, [trainer(i) for i in range(4)])


@scenario
def mismatch() -> Scenario:
    """The driver was upgraded without a reboot: initialization fails with LIB_RM_VERSION_MISMATCH."""
    return Scenario([], system={"driver": "!18"})


@scenario
def odd() -> Scenario:
    """Processes that are awkward to show: foreign PIDs, no user name, no memory figure, escapes, C+G, MPS."""
    processes = [
        Process([0], ["gone"], 5000, foreign_pid=4_194_000, share=0.1),
        Process([0], ["python", "nameless.py"], 900, NAMELESS, share=0.1),
        Process([0], ["python", "no_memory_figure.py"], None, GAMES, share=0.1),
        Process([0], ["python", "[bold red]markup[/]", "[/unclosed", "\x1b]0;title\x07\x1b[2J", "a\nb\tc"], 800, share=0.1),
        Process([0], ["python", b"caf\xe9.py", "训练模型.py", "🚀"], 700, MAIL, share=0.1),
        Process([0], ["=cmd()", "--x=" + "y" * 100_000], 600, MAIL, share=0.1),
        Process([0], ["/usr/bin/blender", "-b"], 500, NEWS, types="CG", share=0.1),
        Process([0, 1], ["python", "two_gpus.py"], 400, NEWS, share=0.1),
        Process([1], ["gmx", "mdrun"], 300, NEWS, types="M", share=0.5),
    ]  # fmt: skip
    return Scenario([working_h100(0), working_h100(1)], processes)


def distinct_gpu(**values: Any) -> dict[str, Any]:
    """No two of its numbers are equal, so that no mix-up can pass."""
    numbers = {
        "minor": 6, "memory_reserved": 480 * MIB, "memory_unowned": 37 * MIB, "utilization": 83,
        "memory_utilization": 41, "encoder": 12, "decoder": 23, "temperature": 64, "fan": 55, "power": 512_300,
        "clock": 1755, "clock_max": 1980, "memory_clock": 1593, "memory_clock_max": 2619, "pstate": 2,
        "clock_reasons": POWER_CAP | 0x100, "pcie_gen": 4, "pcie_gen_max": 5, "pcie_width": 8, "pcie_width_max": 16,
        "ecc_corrected": 19, "ecc_uncorrected": 9, "compute_mode": 3, "pcie_tx": 7100, "pcie_rx": 9300,
        "gpm_2": 74, "gpm_3": 31, "gpm_5": 47, "gpm_10": 36, "gpm_11": 3, "gpm_12": 14,
        "gpm_20": 390, "gpm_21": 1950, "gpm_60": 41_000, "gpm_61": 38_000,
    }  # fmt: skip
    return gpu(0, "NVIDIA H100 80GB HBM3", 81559, 700, **{**numbers, **values})
