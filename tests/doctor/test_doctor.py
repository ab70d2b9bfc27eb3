"""The command, against the stand-in driver and a stand-in nvidia-smi."""

import json
import pwd

import pytest

from tests.commands import gputui
from tests.standin import smi
from tests.standin.node import Scenario
from tests.standin.scenarios import GAMES, distinct_gpu, trainer


@pytest.fixture
def doctor(node, tmp_path):
    def run(scenario, *arguments, **replaced):
        env = {**node(scenario).env, "PATH": smi.install(tmp_path), "TESTNODE_SMI": json.dumps(replaced)}
        return gputui("doctor", *arguments, env=env, timeout=120)

    return run


def by_name(diagnosis):
    return {(figure["subject"], figure["figure"]): figure for figure in diagnosis["figures"]}


def test_every_figure_agrees_and_nobody_is_named(doctor):
    done = doctor(Scenario([distinct_gpu()], [trainer(0, 2222)]))
    assert done.returncode == 0, done.stdout
    assert done.stdout.endswith("All 35 figures that could be compared agree with nvidia-smi.\n")
    for private in ("train.py", "python -u", pwd.getpwuid(GAMES).pw_name):
        assert private not in done.stdout


def test_a_difference_is_marked_and_ends_with_3(doctor):
    replaced = {"memory.used": "2900", "pid": "4000000", "power.draw": "[N/A]", "fan.speed": None}
    done = doctor(Scenario([distinct_gpu()], [trainer(0, 2222)]), "--json", **replaced)
    figures = by_name(json.loads(done.stdout))
    differing = {key for key, figure in figures.items() if figure["differs"]}
    assert done.returncode == 3
    assert {("GPU 0", "memory used, MiB"), ("PID 4000000", "listed")} <= differing
    assert [key for key in differing if key[0] == "GPU 0"] == [("GPU 0", "memory used, MiB")]
    assert [figures["GPU 0", name]["differs"] for name in ("power, W", "fan, %")] == [None, None]


def test_mig_as_an_ordinary_user(doctor):
    done = doctor("confined", "--json")
    diagnosis = json.loads(done.stdout)
    figures = by_name(diagnosis)
    assert done.returncode == 0
    assert list(figures["GPU 0:1", "memory used, MiB"].values())[2:] == [4025, 4025, False]
    assert list(figures["GPU 0", "memory used, MiB"].values())[2:] == [None, None, None]
    results = {(call["function"], call["result"]) for call in diagnosis["calls"]}
    assert {("nvmlInit", "ok"), ("nvmlDeviceGetMemoryInfo", "no permission")} <= results


def test_a_driver_that_does_not_start_still_gets_a_report(doctor):
    done = doctor("mismatch")
    assert done.returncode == 1
    for text in ("nvidia-ml-py", "nvmlInit", "hidepid", "Incomplete: driver/library version mismatch"):
        assert text in done.stdout


def test_without_nvidia_smi_it_claims_no_agreement(node):
    done = gputui("doctor", env={**node(Scenario([distinct_gpu()])).env, "PATH": ""})
    assert done.returncode == 0
    assert done.stdout.endswith("Nothing was compared, since nvidia-smi is not on PATH.\n")
