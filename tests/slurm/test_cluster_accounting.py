"""`report --job` on real Slurm, with slurmdbd and MariaDB and without. CLUSTER_SLURM chooses the release."""

import csv
import json
import shlex
import sys
import time
from types import SimpleNamespace

import pytest

from gputui.base.clock import Instant
from gputui.base.units import GIB, MIB
from tests.commands import GPUTUI, eventually
from tests.standin.node import Scenario
from tests.standin.scenarios import working_h100
from tests.standin.slurm import running_cluster
from tests.timelines import START, process, record, snapshot

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("accounting")]
STEPS = 'for i in 1 2 3 4; do echo "step ${i}0/100 loss 2.5"; done'
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB"
HOLD_RAM = shlex.join([sys.executable, "-c", "import time; held = b'x' * (200 << 20); time.sleep(2.5)"])
SWEEP = f"""#!/bin/sh
#SBATCH --output=logs/%x-%A.%3a.out  # a comment
{STEPS}
test $SLURM_ARRAY_TASK_ID != 2 || {sys.executable} -c '{{}}["lr"]'
"""


def submit(site, *options):
    done = site.cluster.run("env", "-C", site.folder, "sbatch", "--parsable", *options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def ended_scripts(cluster):
    rows = cluster.run("sacct", "-nP", "-o", "JobID,State").stdout
    return [] if "RUNNING" in rows else [row for row in rows.splitlines() if ".batch|" in row]


@pytest.fixture(scope="module", params=["accounting", "no accounting"])
def site(request, tmp_path_factory):
    """A cluster on which some jobs have ended."""
    has_accounting = request.param == "accounting"
    with running_cluster(Scenario([working_h100(0)], []), accounting=has_accounting) as cluster:
        folder = tmp_path_factory.mktemp("work")
        (folder / "logs").mkdir()
        (folder / "sweep.sh").write_text(SWEEP)
        site = SimpleNamespace(cluster=cluster, folder=folder, has_accounting=has_accounting)
        options = ("--gres=gpu:2", "--mem=1G", "-t10", "-J", "a|b", "-o", "%x-%j.out", "-e", "e%9j.err")
        site.failed = submit(site, *options, "--wrap", f"{STEPS}\n{HOLD_RAM}\necho '{OUT_OF_MEMORY}' >&2; exit 3")
        site.array = submit(site, "--gres=gpu:1", "-a1-3", "-J", "sweep", "sweep.sh")
        site.mixed = submit(site, "--gres=gpu:1", ":", "--gres=gpu:2", "--wrap", STEPS)
        site.no_gpu = submit(site, "--wrap", "true")
        site.held = submit(site, "--gpus=1", "--hold", "-a0-3", "--wrap", "true")
        site.cancelled = submit(site, "--gpus-per-task=1", "-n1", "-wgpu02", "--wrap", f"{STEPS}; exec sleep 900")
        log = folder / f"slurm-{site.cancelled}.out"
        eventually(lambda: log.exists() and "step 40" in log.read_text(), 90)
        site.while_running = answer(site, site.cancelled)
        site.cancelled_at = time.time()
        cluster.cancel(site.cancelled)
        eventually(lambda: set(cluster.run("squeue", "-ho", "%F").stdout.split()) == {site.held}, 90)
        if has_accounting:  # which lags by some seconds
            eventually(lambda: len(ended_scripts(cluster)) == 7, 90)
        yield site


@pytest.fixture
def forgetful(site, tmp_path):
    """Settings under which the controller has forgotten every job, which takes it a minute at least."""
    if not site.has_accounting:
        return {}
    (tmp_path / "squeue").write_text("#!/bin/sh\necho 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1\n")
    (tmp_path / "squeue").chmod(0o755)
    return {"PATH": f"{tmp_path}:{site.cluster.env['PATH']}"}


def report(site, job, *options, status=0, **settings):
    done = site.cluster.run(GPUTUI, "report", "--job", job, *map(str, options), **settings)
    assert done.returncode == status, done.stderr
    return " ".join((done.stdout + done.stderr).split()) if "--csv" not in options else done.stdout


def answer(site, job, *options, **settings):
    return json.loads(report(site, job, "--json", *options, **settings))


def test_a_failure_has_slurms_status_and_the_logs_cause(site, forgetful):
    found = answer(site, site.failed, **forgetful)
    error_log = f"{site.folder}/e{int(site.failed):09}.err"
    assert found["ending"] == {
        "exit_status": 3, "signal": None, "cause": "gpu_memory", "error": OUT_OF_MEMORY, "rank": None, "log": error_log,
    }  # fmt: skip
    assert found["logs"] == [f"{site.folder}/a|b-{site.failed}.out", error_log]
    assert (found["recorded"], found["progress"]["step"], found["progress"]["total"]) == (False, 40, 100)
    (job,) = found["slurm"]
    assert (job["name"], job["state"], job["gpu_count"]) == ("a|b", "FAILED", 2)
    assert (job["time_limit_seconds"], job["memory_limit_bytes"], job["utilization_peak_percent"]) == (600, GIB, None)
    assert job["elapsed_seconds"] >= 2
    if site.has_accounting:
        assert 200 * MIB < job["memory_peak_bytes"] < 300 * MIB
    else:
        assert job["memory_peak_bytes"] is None
        assert "this cluster keeps no accounting" in found["not_judged"][0]


def test_an_array_is_told_by_element(site, forgetful):
    text = report(site, site.array, **forgetful)
    assert f"2 finished, 1 failed with KeyError: {site.array}_2" in text
    element = answer(site, f"{site.array}_2", **forgetful)
    assert element["logs"] == [f"{site.folder}/logs/sweep-{site.array}.002.out"]
    assert (element["ending"]["exit_status"], element["ending"]["error"]) == (1, "KeyError: 'lr'")
    rows = list(csv.DictReader(report(site, site.array, "--csv", **forgetful).splitlines()))
    assert [(row["state"], row["progress_step"]) for row in rows] == [
        ("COMPLETED", "40"), ("FAILED", "40"), ("COMPLETED", "40"),
    ]  # fmt: skip


def test_a_heterogeneous_job_is_one_job_with_its_components(site, forgetful):
    found = answer(site, site.mixed, **forgetful)
    components = [(f"{site.mixed}+0", 1), (f"{site.mixed}+1", 2)]
    assert [(part["job"], part["gpu_count"]) for part in found["slurm"]] == components
    assert (found["job"], found["ending"]["exit_status"], found["progress"]["step"]) == (site.mixed, 0, 40)
    assert f"Its log is that of the whole job, {site.mixed}." in report(site, f"{site.mixed}+1", **forgetful)


def test_a_job_that_runs_waits_or_was_cancelled(site):
    running = site.while_running
    assert (running["slurm"][0]["state"], running["ending"], running["progress"]["step"]) == ("RUNNING", None, 40)
    assert "It is pending: it is held until you release it." in report(site, f"{site.held}_2")
    state = "CANCELLED by root" if site.has_accounting else "CANCELLED"
    assert f"It was cancelled. Slurm's state: {state}." in report(site, site.cancelled)


def test_an_id_that_slurm_does_not_know(site):
    why = "in its queue or in its accounting" if site.has_accounting else "this cluster keeps no accounting"
    assert why in report(site, "99", status=1)


def test_my_gpu_jobs_that_ended(site):
    code = "import time; from gputui.slurm.accounting import my_gpu_jobs_ended_since as ended; "
    code += "print(*[job.id for age in (86400, -60) for job in ended(time.time() - age).records])"
    elements = [f"{site.array}_{index}" for index in (1, 2, 3)]
    expected = [site.failed, *elements, f"{site.mixed}+0", f"{site.mixed}+1", site.cancelled]
    assert site.cluster.run(sys.executable, "-c", code).stdout.split() == expected


@pytest.mark.parametrize(
    ("host", "days_ago", "cause"),
    [("gpu02", 0, "cancelled"), ("gpu01", 0, None), ("far01", 0, None), ("gpu02", 9, None)],
)
def test_a_recording_with_no_ending_gets_that_of_its_own_job_only(site, tmp_path, host, days_ago, cause):
    end = Instant(site.cancelled_at - START - days_ago * 86400)
    processes = [process(job=site.cancelled, scheduler="slurm")]
    record(tmp_path, [snapshot(end - age, processes=processes, host=host) for age in (2, 1, 0)])
    found = answer(site, site.cancelled, tmp_path)
    assert len(found["gpus"]) == 1
    assert (found["ending"] or {}).get("cause") == cause


def test_a_partly_recorded_array_gets_its_other_elements(site, tmp_path):
    first = answer(site, f"{site.array}_1")["slurm"][0]
    number = site.cluster.run("squeue", "-htall", "-j", f"{site.array}_1", "-o", "%A %e", SLURM_TIME_FORMAT="%s")
    number, end = number.stdout.split()
    processes = [process(job=number, array_job=f"{site.array}_1", scheduler="slurm")]
    record(tmp_path, [snapshot(int(end) - START - age, processes=processes, host=first["nodes"]) for age in (1, 0)])
    elements = answer(site, site.array, tmp_path)["elements"]
    assert {each["job"][-1]: (each["is_recorded"], each["ending"]["exit_status"]) for each in elements} == {
        "1": (True, 0), "2": (False, 1), "3": (False, 0),
    }  # fmt: skip
