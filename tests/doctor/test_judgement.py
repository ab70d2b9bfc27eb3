import pytest

from gputui.doctor import system
from gputui.doctor.figures import Key, compare
from gputui.doctor.smi import Smi, SmiFailed
from gputui.slurm import srun

LOAD = Key("GPU 0", "utilization, %")
PROCESS = Key("PID 7", "listed")


@pytest.mark.parametrize(
    ("ours", "theirs", "differs"),
    [
        ([90], [93, 93], False),
        ([90], [80, 80], True),
        ([55], [0, 100], False),
        ([0, 20], [35, 40, 38], False),
        ([9, 10, 9], [90, 100, 92, 95], True),
        ([None], [0, 0], True),
        ([0], [None, None], None),
    ],
)
def test_a_moving_figure_is_no_difference(ours, theirs, differs):
    (found,) = compare([{LOAD: value} for value in ours], [{LOAD: value} for value in theirs])
    assert found.differs is differs


@pytest.mark.parametrize(
    ("ours", "theirs", "differs"),
    [([{}], [{PROCESS: "yes"}, {}], None), ([{}], [{PROCESS: "yes"}] * 2, True), ([{PROCESS: "yes"}], [{}, {}], True)],
)
def test_a_process_that_ends_meanwhile_is_no_difference(ours, theirs, differs):
    assert [found.differs for found in compare(ours, theirs)] == [differs]


def test_without_nvidia_smi_no_gpu_or_process_counts_as_missing():
    sample = {Key("GPU 0", "listed"): "yes", PROCESS: "yes"}
    assert [found.differs for found in compare([sample], [])] == [None, None]


def test_a_failing_nvidia_smi_is_quoted(tmp_path, monkeypatch):
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\nprintf 'Failed to initialize NVML: \\033[2J\\nmore'; exit 255\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SmiFailed, match=r"^Failed to initialize NVML: \ufffd\[2J$"):
        Smi().sample()


@pytest.mark.parametrize(
    ("options", "start"),
    [("rw,nosuid", "off"), ("rw,hidepid=0", "off"), ("rw,gid=9,hidepid=2", "2: other"), ("hidepid=invisible", "invis")],
)
def test_hidepid(options, start):
    mounts = f"proc /proc proc rw 0 0\nproc /proc proc {options} 0 0\nproc /srv/proc proc hidepid=1 0 0\n"
    assert system.hidepid_limit(mounts).startswith(start)


@pytest.mark.parametrize(
    ("output", "limit"),
    [
        ("slurm-wlm 20.11.4", "20.11.4: steps cannot share GPUs, so --job needs ssh to the job's nodes"),
        ("slurm 22.05.8", "22.05.8"),
        ("", "version unknown: --job needs ssh to the job's nodes"),
    ],
)
def test_slurm(output, limit):
    assert system.slurm_limit(srun.parse_version(output)) == limit


def test_a_path_does_not_give_the_user_away(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ana")
    assert system.without_home("/scratch/ana/anaconda/stubs") == "/scratch/USER/anaconda/stubs"
