"""`report --group user`, and each person's row in the list."""

import csv
import json

import pytest

from gputui.base.units import GIB
from gputui.model.gpu import Instance
from gputui.recording.format import Header
from tests.timelines import gpu, process, record, snapshot

TIMES = range(0, 3601, 60)
IDLE = {"util": 0, "power_watts": 100.0}
SPINNING = {"util": 100, "power_watts": 120.0, "memory_bandwidth_percent": 0}


def of(user, pid, gpu, **values):
    return process(pid, gpu, **{"user": user, "uid": 1000 + len(user), "job": None, "command": f"{user}.py", **values})


def an_hour(folder, gpus, processes, header=None, **values):
    return record(folder, [snapshot(t, gpus, processes, interval=60, **values) for t in TIMES], header)


@pytest.fixture
def people(report, tmp_path):
    """By user: GPU-hours, of which idle, waiting and not judged, and watt-hours."""

    def call(*arguments):
        found = report(tmp_path, "--group", "user", "--json", *arguments)
        assert sum(each["gpu_seconds"] for each in found["users"]) == pytest.approx(found["total"]["gpu_seconds"])
        assert found["total"]["gpu_seconds"] <= found["observed_seconds"]
        keys = ("gpu_seconds", "idle_seconds", "waiting_seconds", "unjudged_seconds", "energy_joules")
        return {each["user"]: [each[key] and round(each[key] / 3600, 3) for key in keys] for each in found["users"]}

    return call


@pytest.fixture
def lab(tmp_path):
    gpus = [gpu(0), gpu(1, **SPINNING), gpu(2, **IDLE), gpu(3, **IDLE, memory_used_bytes=0, process_count=0)]
    desktop = process(9, 3, user="gdm", job=None, type="G", command="Xorg", gpu_memory_bytes=2**20)
    an_hour(tmp_path, gpus, [of("ada", 1, 0), of("ada", 2, 1), of("bob", 3, 2), desktop])
    return tmp_path


def test_each_persons_hours_over_several_hosts(lab, people):
    an_hour(lab, [gpu(0, uuid="GPU-b")], [of("bob", 1, 0, job="7")], host="gpu02")
    assert people() == {"ada": [2, 0, 1, 0, 720], "bob": [2, 1, 0, 0, 700]}
    assert people("--since", "2026-01-31 00:30", "-u", "ada") == {"ada": [1, 0, 0.5, 0, 360]}


def test_the_text_the_csv_and_the_page(lab, report):
    assert report(lab, "--group", "user").splitlines()[:7] == [
        " GPU time by user on gpu01",
        " 2026-01-31 00:00:00 to 01:00:00, 4.00 GPU-hours observed on 4 GPUs",
        "",
        " USER   GPU-HOURS         IDLE      WAITING    ENERGY",
        " ada         2.00  0.00   (0%)  1.00  (50%)  720.0 Wh",
        " bob         1.00  1.00 (100%)  0.00   (0%)  100.0 Wh",
        " (all)       3.00  1.00  (33%)  1.00  (33%)  820.0 Wh",
    ]
    rows = csv.DictReader(report(lab, "--group", "user", "--csv").splitlines())
    assert [(row["user"], row["idle_seconds"]) for row in rows] == [("ada", "0.0"), ("bob", "3600.0")]
    assert ">720.0 Wh<" in report(lab, "--group", "user", "--html", "-")


def test_a_shared_gpu_counts_once_and_its_energy_follows_the_load(tmp_path, people):
    an_hour(tmp_path, [gpu(0)], [of("ada", 1, 0), of("ada", 2, 0), of("bob", 3, 0, utilization_percent=0)])
    assert people() == {"ada": [0.5, 0, 0, 0, 600], "bob": [0.5, None, None, 0.5, 0]}
    assert people("-u", "ada") == {"ada": [0.5, 0, 0, 0, 600]}


@pytest.mark.parametrize("lead", [7, 30, 53])
def test_a_run_inside_a_nodes_recording_counts_once_with_the_gpu_that_it_never_used(tmp_path, people, lead):
    empty = {**IDLE, "memory_used_bytes": 0, "process_count": 0, "compute_user_count": 0}
    an_hour(tmp_path, [gpu(0), gpu(1, **empty)], [of("ada", 1, 0, job="7")])
    given = [gpu(0, allocated_to="7"), gpu(1, **empty, allocated_to="7")]
    samples = [snapshot(t - lead, given, [of("ada", 1, 0, job="7")], interval=60) for t in TIMES[1:]]
    record(tmp_path, samples, Header.new("run", "7", "train", "ada"))
    assert people() == {"ada": pytest.approx([2, 1, 0, 0, 700], rel=0.02)}


def test_a_run_that_shares_its_gpu_with_someone_unrecorded_gets_its_part(tmp_path, people):
    shared = gpu(0, process_count=2, compute_user_count=2, allocated_to="run-1")
    an_hour(tmp_path, [shared], [of("ada", 1, 0, utilization_percent=30)])
    assert people() == {"ada": [0.5, 0, 0, 0, 200], None: [0.5, 0, 0, 0, 400]}


def test_mig_goes_by_slice_and_its_idle_time_is_unknown(tmp_path, people, report):
    slices = (Instance(0, memory_total_bytes=40 * GIB), Instance(1, memory_total_bytes=10 * GIB))
    processes = [
        of("ada", 1, 0, instance=0, utilization_percent=None),
        of("bob", 2, 0, instance=1, utilization_percent=None),
    ]
    an_hour(tmp_path, [gpu(0, util=None, instances=slices, power_watts=None)], processes)
    assert people() == {"ada": [0.5, None, None, 0.5, None], "bob": [0.125, None, None, 0.125, None]}
    assert report(tmp_path, "--group", "user").splitlines()[4].split() == [
        "ada",
        "0.50",
        "–",
        "–",
        "0.50",
        "(100%)",
        "–",
    ]


def test_energy_that_is_partly_unknown_is_a_lower_bound(tmp_path, report):
    an_hour(tmp_path, [gpu(0), gpu(1, power_watts=None)], [of("ada", 1, 0), of("ada", 1, 1)])
    assert "over 600.0 Wh" in report(tmp_path, "--group", "user")


def test_work_with_no_owner_has_a_row(tmp_path, people):
    an_hour(tmp_path, [gpu(0), gpu(1)], [process(1, 1, user=None)])
    assert people() == {None: [2, 0, 0, 0, 1200]}


def test_thousands_of_one_sample_jobs_all_count(tmp_path, people):
    record(tmp_path, [snapshot(t, processes=[of("ada" if t % 4 else "bob", t, 0, job=str(t))]) for t in range(3601)])
    assert people() == {"ada": [0.75, 0, 0, 0, 450], "bob": [0.25, 0, 0, 0, 150]}


@pytest.mark.parametrize("flags", [["--job", "7"], ["--last"], ["--every", "1h"], ["-p", "1"]])
def test_flags_that_do_not_go_with_it(lab, report, flags):
    assert "does not go with --group" in report(lab, "--group", "user", *flags, status=2)


def as_released(folder):
    """Summaries once had one entry for all the work outside jobs."""
    for path in folder.glob("*.summary.json"):
        summary = json.loads(path.read_text())
        del summary["has_people"]
        summary["entries"] = {name: entry for name, entry in summary["entries"].items() if "@" not in name}
        path.write_text(json.dumps(summary))


@pytest.mark.parametrize("is_old", [False, True])
def test_two_people_outside_slurm_have_a_row_each(lab, report, is_old):
    if is_old:
        as_released(lab)
    jobs = report(lab, "--json")["jobs"]
    rows = {job["job"]: (job["users"], job["gpu_count"], job["utilization_mean_percent"]) for job in jobs}
    assert rows == {"node:ada@gpu01": (["ada"], 2, 95), "node:bob@gpu01": (["bob"], 1, 0)}
    assert [each["index"] for each in report(lab, "--job", "node:bob@gpu01", "--json")["gpus"]] == [2]
    assert len(report(lab, "--job", "node:bob@gpu01", "--all", "--json")["gpus"]) == 1  # from no new summary
    assert len(report(lab, "--job", "node:gpu01", "--json")["gpus"]) == 4
    assert report(lab, "--job", "node:bob@gpu01").startswith(" Work of bob outside jobs on gpu01")


def test_a_page_for_each_person(lab, report):
    report(lab, "--html", f"{lab}/pages/")
    page = (lab / "pages" / "job-node-bob-gpu01.html").read_text()
    assert "bob.py" in page
    assert "ada.py" not in page


def test_one_person_and_a_desktop_are_still_the_node(tmp_path, report):
    desktop = process(9, 1, user="gdm", job=None, type="G", command="Xorg")
    an_hour(tmp_path, [gpu(0), gpu(1, **IDLE)], [of("ada", 1, 0), desktop])
    assert len(report(tmp_path, "--json")["gpus"]) == 2


def test_a_desktops_load_is_not_the_work_of_an_idle_notebook(people, tmp_path):
    desktop = of("root", 9, 0, type="G", utilization_percent=4, gpu_memory_bytes=GIB // 8)
    an_hour(tmp_path, [gpu(util=4, process_count=2)], [of("ada", 1, 0, utilization_percent=0), desktop])
    assert people()["ada"][:2] == [1, 1]


def test_slices_that_tell_their_load_are_judged(people, tmp_path):
    parts = tuple(Instance(n, memory_total_bytes=40 * GIB, utilization_percent=60 * n) for n in range(2))
    processes = [of(user, n + 1, 0, instance=n, utilization_percent=None) for n, user in enumerate(["ada", "bob"])]
    an_hour(tmp_path, [gpu(util=None, instances=parts)], processes)
    assert [people()[user][:4] for user in ("ada", "bob")] == [[0.5, 0.5, None, 0], [0.5, 0, None, 0]]
