"""Every collected field, against what the stand-in driver and a real process were given."""

import os
import pwd
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from gputui.base.units import MIB
from tests.collect.following import following
from tests.commands import eventually, json_of
from tests.standin.node import Process, Scenario
from tests.standin.scenarios import distinct_gpu, gpu, sliced

HOLDER = "import time; held = b'x' * 70_000_000; print(flush=True); time.sleep(600)"
OF_A_SLICE = ["utilization_percent", "sm_activity_percent", "occupancy_percent"]
OF_A_SLICE += [f"{pipe}_activity_percent" for pipe in ("tensor", "dram", "fp32", "fp64")]


def test_every_field_of_a_gpu(node):
    processes = [
        Process([0], ["a"], 2222, uid=5, share=0.7),
        Process([0], ["b"], 1111, uid=5, types="CG", share=0.3),
        Process([0], ["Xorg"], 333, types="G", share=0),
    ]
    found = json_of(env=node(Scenario([distinct_gpu()], processes)).env)
    assert found["gpus"] == [
        {
            "index": 0,
            "uuid": "GPU-5eed0000-1111-2222-3333-000000000000",
            "name": "NVIDIA H100 80GB HBM3",
            "bus_id": "00000000:18:00.0",
            "minor": 6,
            "error": None,
            "stale_seconds": None,
            "utilization_percent": 83,
            "memory_bandwidth_percent": 41,
            "encoder_percent": 12,
            "decoder_percent": 23,
            "sm_activity_percent": 74,
            "occupancy_percent": 31,
            "tensor_activity_percent": 47,
            "dram_activity_percent": 36,
            "fp32_activity_percent": 14,
            "fp64_activity_percent": 3,
            "pcie_activity_percent": 6,  # 1950 MiB/s of eight lanes of generation 5
            "memory_used_bytes": 3703 * MIB,
            "memory_total_bytes": 81559 * MIB,
            "memory_reserved_bytes": 480 * MIB,
            "memory_unaccounted_bytes": 37 * MIB,
            "memory_shared": False,
            "temperature_celsius": 64,
            "fan_percent": 55,
            "power_watts": 512,
            "power_limit_watts": 700,
            "clock_mhz": 1755,
            "clock_max_mhz": 1980,
            "memory_clock_mhz": 1593,
            "memory_clock_max_mhz": 2619,
            "clock_reasons": ["power_cap", "display_clock"],
            "pstate": 2,
            "pcie_generation": 4,
            "pcie_generation_max": 5,
            "pcie_width": 8,
            "pcie_width_max": 16,
            "pcie_sent_bytes_per_second": 390 * MIB,
            "pcie_received_bytes_per_second": 1950 * MIB,
            "nvlink_sent_bytes_per_second": 38_000 * MIB,
            "nvlink_received_bytes_per_second": 41_000 * MIB,
            "ecc_corrected": 19,
            "ecc_uncorrected": 9,
            "remap_pending": False,
            "remap_failed": False,
            "retirement_pending": None,
            "recovery_action": None,
            "xids": [],
            "compute_mode": "exclusive",
            "persistence_mode": True,
            "display_active": False,
            "mig_mode": False,
            "free": False,
            "process_count": 3,
            "compute_user_count": 1,
            "processes_error": None,
            "allocated_to": None,
            "instances": [],
        }
    ]
    rows = [(row["type"], row["gpu_memory_bytes"] / MIB, row["utilization_percent"]) for row in found["processes"]]
    assert rows == [("C", 2222, 58), ("C+G", 1111, 24), ("G", 333, 0)]


def test_each_flag_has_its_own_field(node):
    """Flags cannot all differ on one GPU, so each is set on a GPU of its own."""
    flags = {
        "remap_pending": {"remap_pending": 1},
        "remap_failed": {"remap_failed": 1},
        "retirement_pending": {"remap_pending": None, "retirement_pending": 1},
        "persistence_mode": {"persistence": 1},
        "display_active": {"display": 1},
        "mig_mode": {"mig": 1},
    }
    gpus = [gpu(i, "card", 16000, 250, **{"persistence": 0, **flag}) for i, flag in enumerate(flags.values())]
    found = json_of(env=node(Scenario(gpus)).env)["gpus"]
    assert [[name for name in flags if each[name]] for each in found] == [[name] for name in flags]
    assert [each["free"] for each in found] == [False, False, False, True, True, False]


def test_the_recovery_that_the_driver_asks_for(node):
    gpus = [gpu(i, "card", 16000, 250, field_230=code) for i, code in enumerate([0, 1, 2, 3, 4])]
    found = json_of(env=node(Scenario(gpus)).env)["gpus"]
    assert [each["recovery_action"] for each in found] == ["none", "reset", "reboot", "other", "drain_and_reset"]
    assert [each["free"] for each in found] == [True, False, False, False, False]


def test_a_gpu_whose_processes_cannot_be_listed_is_not_free(node):
    found = json_of(env=node(Scenario([gpu(0, "card", 16000, 250, processes="!4")])).env)["gpus"]
    assert [(bool(each["processes_error"]), each["free"]) for each in found] == [(True, False)]


def test_every_field_of_a_slice(node):
    (_, part, _) = json_of(env=node("mig").env)["gpus"][0]["instances"]
    assert part == {
        "index": 1,
        "uuid": "MIG-00000001-aaaa-bbbb-cccc-dddddddddddd",
        "name": "NVIDIA A100-SXM4-40GB MIG 2g.10gb",
        "gpu_instance": 3,
        "memory_used_bytes": 4025 * MIB,
        "memory_total_bytes": 9856 * MIB,
        "process_count": 1,
        "free": False,
        **dict.fromkeys(OF_A_SLICE),  # an A100 has no counters
    }


def activity_of_slices(snapshot):
    return [[part[key] for key in OF_A_SLICE] for part in snapshot["gpus"][0]["instances"]]


def test_each_slice_has_its_own_activity(node):
    found = activity_of_slices(json_of(env=node("sliced").env))
    assert [found[0], found[1], found[3]] == [[98, 94, 41, 0, 13, 67, 0], [96, 71, 22, 8, 73, 2, 0], [0] * 7]


def test_a_slices_activity_is_unknown_where_it_is_refused_or_shared(node):
    scenario = sliced()
    scenario.gpus[1].update(gpm_2="!4")
    scenario.gpus[2].update(gpm_12="!3")
    scenario.gpus[4].update(instance=9)
    found = activity_of_slices(json_of(env=node(scenario).env))
    assert found == [[None] * 7, [96, 71, 22, 8, 73, None, 0], [None] * 7, [None] * 7]


def test_nvlink_traffic_from_its_counters(node):
    counters = {"field_138": lambda t: t * 9_000_000, "field_139": lambda t: t * 1000}
    with following(node(Scenario([gpu(0, "A100", 40960, 400, **counters)])).env) as until:

        def is_right(snapshot):
            rates = [snapshot["gpus"][0][f"nvlink_{way}_bytes_per_second"] for way in ("sent", "received")]
            return rates == pytest.approx([9_000_000 * 1024, 1000 * 1024], rel=0.3)

        assert until(is_right)


def test_the_fields_of_the_host_and_of_a_real_process(node):
    env = node(
        Scenario([gpu(0, "card", 16000, 250), distinct_gpu(index=1)], driver="570.86.15", system={"cuda": 12080})
    ).env
    launch = {"SLURM_JOB_ID": "8054170", "SLURM_ARRAY_JOB_ID": "8054001", "SLURM_ARRAY_TASK_ID": "17"}
    launch.update(RANK="5", WORLD_SIZE="12")
    command = [sys.executable, "-c", HOLDER]
    with subprocess.Popen(command, env=launch, stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            truth = psutil.Process(child.pid)
            resident = truth.memory_info().rss
            start_ticks = int(Path(f"/proc/{child.pid}/stat").read_text().rpartition(")")[2].split()[19])
            Path(env["TESTNODE_CLAIMS"], str(child.pid)).write_text("1 4321")
            eventually(lambda: str(child.pid) in Path(env["TESTNODE_STATE"]).read_text())
            before = time.time()
            found = json_of(env=env)
            ages = [moment - truth.create_time() for moment in (before, time.time())]
        finally:
            child.kill()
    (row,) = found["processes"]
    expected = {
        "pid": child.pid,
        "gpu": 1,
        "type": "C",
        "uid": os.getuid(),
        "user": pwd.getpwuid(os.getuid()).pw_name,
        "job": "8054170",
        "array_job": "8054001_17",
        "rank": 5,
        "rank_count": 12,
        "command": " ".join(command),
        "start_ticks": start_ticks,
        "state": "sleeping",
        "gpu_memory_bytes": 4321 * MIB,
        "host_memory_bytes": pytest.approx(resident, rel=0.05),
        "utilization_percent": 83,
        "cpu_percent": 0,
    }
    assert {key: row[key] for key in expected} == expected
    assert ages[0] - 2 <= row["running_seconds"] <= ages[1] + 2
    memory = psutil.virtual_memory()
    expected = {
        "driver": "570.86.15",
        "cuda": "12.8",
        "host": os.uname().nodename.partition(".")[0],
        "uid": os.getuid(),
        "memory_total_bytes": memory.total,
        "memory_used_bytes": pytest.approx(memory.total - memory.available, abs=memory.total / 10),
    }
    assert {key: found[key] for key in expected} == expected
    assert 0 <= found["cpu_percent"] <= 100
