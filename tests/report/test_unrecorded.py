"""`report --job` from what Slurm prints in cases that the test cluster cannot make, or not quickly."""

import csv
import os
import threading
import time

import pytest

from gputui.base.units import GIB
from gputui.recording.format import Header
from gputui.report import unrecorded
from gputui.slurm import accounting, commands
from tests.commands import eventually
from tests.report.runs import run, samples
from tests.timelines import START, process, record, snapshot

END = START + 3600
TRACEBACK = "Traceback (most recent call last):\n  File \"t.py\", line 1, in <module>\n    x\nKeyError: 'lr'\n"
STEPS = "".join(f"step {step}/100 loss 2.5\n" for step in (10, 20, 30))
STEP = {
    "JobID": "7.batch", "State": "COMPLETED", "End": END, "NNodes": 1, "TotalCPU": "03:00:00",
    "TRESUsageInMax": f"cpu=03:00:00,mem={8 * GIB}", "TRESUsageInTot": f"cpu=03:00:00,mem={8 * GIB}",
}  # fmt: skip


@pytest.fixture
def sacct(monkeypatch, tmp_path):
    """Sets the one job that accounting has, and its log. The controller has forgotten it."""

    def store(log=STEPS, name="slurm-7.out", written=END, steps=({},), **fields):
        job = {
            "JobID": 7, "JobIDRaw": 7, "JobName": "train", "User": "ada", "UID": os.getuid(), "State": "COMPLETED",
            "ExitCode": "0:0", "Submit": START - 60, "Start": START, "End": END, "Elapsed": "01:00:00",
            "Timelimit": "04:00:00", "NodeList": "gpu01", "NNodes": 1, "WorkDir": tmp_path,
            "AllocTRES": "cpu=4,gres/gpu:h100=4,gres/gpu=4,mem=32768M,node=1", **fields,
        }  # fmt: skip
        rows = [job, *({**STEP, **step} for step in steps)]
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(log)
        os.utime(tmp_path / name, (written, written))

        def ask(command, timeout):
            if command[0] == "sinfo":
                return "gpu01.example.org gpu01\n"
            if command[0] != "sacct" or "--helpformat" in command:
                return " ".join(accounting._OF_SACCT) if command[0] == "sacct" else ""
            options = dict(word.partition("=")[::2] for word in command)
            names, mark = options["--format"].split(","), options["--delimiter"]
            return "".join("".join(f"{row.get(name, '')}{mark}" for name in names) + "\n" for row in rows)

        monkeypatch.setattr(accounting, "ask", ask)
        monkeypatch.setattr(commands, "is_installed", lambda: True)

    yield store
    accounting._sacct_fields.cache_clear()
    accounting.node_names.cache_clear()


def words(text):
    return " ".join(text.split())


def test_the_text(sacct, report, tmp_path):
    usage = f"mem={8 * GIB},gres/gpumem={200 * GIB},gres/gpuutil=348"
    sacct(STEPS + TRACEBACK, State="FAILED", ExitCode="1:0", steps=[{"TRESUsageInTot": usage}])
    assert words(report("--job", 7)) == words(f"""
        Job 7 (train) on gpu01
        ada, 2026-01-31 00:00:00 to 01:00:00. From Slurm and its log: no recording has this id.
        It failed with exit status 1. Slurm's state: FAILED.
        First error: KeyError: 'lr'
        Last progress: step 30 of 100 (30%), loss 2.5.
        Log: {tmp_path}/slurm-7.out
        Time 1h of 4h (25%)
        RAM peak 8.0G of 32.0G (25%), as sampled; it may include cached files
        CPU 3.0 of 4 cores in use
        GPUs 4, peak utilization 87% on average, peak memory 200G in all
        Unknown: Slurm keeps only peaks of the GPUs' use, which a job that mostly idles has too.
        Next: Start its command with `gputui run --` to learn what its GPUs did: idle and waiting time, stalls,
        and what to ask for.
    """)


@pytest.mark.parametrize("figure", ["0", "18446744073709551615", "16384P", "INFINITE"])
def test_what_slurm_stores_for_mig_is_unknown(sacct, report, figure):
    sacct(steps=[{"TRESUsageInTot": f"mem=100,gres/gpumem={figure},gres/gpuutil={figure}"}])
    found = report("--job", 7, "--json")
    assert (found["slurm"][0]["utilization_peak_percent"], found["slurm"][0]["gpu_memory_peak_bytes"]) == (None, None)
    assert found["not_judged"][0].startswith("How busy its GPUs were is unknown")


def test_ram_is_that_of_a_node(sacct, report):
    step = {"JobID": "7.0", "NNodes": 2, "TRESUsageInMax": f"mem={3 * GIB}", "TRESUsageInTot": f"mem={20 * GIB}"}
    sacct(steps=[{}, step], NNodes=2, NodeList="gpu[01-02]")
    assert "peak 10.0G of 16.0G (62%) on a node" in report("--job", 7)


def test_each_peak_is_that_of_the_step_in_which_it_was_highest(sacct, report):
    usages = [(20, 50, 40), (8, 200, 100), (4, 100, 348), (2, 10, 20)]
    form = "mem={}G,gres/gpumem={}G,gres/gpuutil={}"
    sacct(steps=[{"JobID": f"7.{step}", "TRESUsageInTot": form.format(*usage)} for step, usage in enumerate(usages)])
    out = words(report("--job", 7))
    assert "RAM peak 20.0G of 32.0G" in out
    assert "peak utilization 87% on average, peak memory 200G in all" in out


@pytest.mark.parametrize(
    ("state", "code", "log", "ending"),
    [
        ("TIMEOUT", "0:0", STEPS, (None, None, "time_limit", None)),
        ("TIMEOUT", "0:0", STEPS + TRACEBACK, (None, None, "time_limit", "KeyError: 'lr'")),
        ("OUT_OF_MEMORY", "0:125", STEPS, (None, None, "host_memory", None)),
        ("NODE_FAIL", "1:0", STEPS, (None, None, "node_failure", None)),
        ("PREEMPTED", "0:0", STEPS, (None, None, "preempted", None)),
        ("CANCELLED by 0", "0:0", STEPS + "ERROR: retrying\n", (None, None, "cancelled", None)),
        ("CANCELLED by 0", "0:0", STEPS + TRACEBACK, (None, None, None, "KeyError: 'lr'")),
        ("FAILED", "0:9", STEPS, (None, 9, "killed", None)),
        ("FAILED", "0:11", STEPS, (None, 11, None, None)),
        ("COMPLETED", "0:0", STEPS + TRACEBACK + "done\n", (None, None, None, "KeyError: 'lr'")),
        ("COMPLETED", "0:0", STEPS + "step 100/100 loss 2\n" + TRACEBACK, (None, None, None, "KeyError: 'lr'")),
        ("COMPLETED", "0:0", STEPS + "step 100/100 loss 2\nSegmentation fault (core dumped)\n", (0, None, None, None)),
        (
            "COMPLETED",
            "0:0",
            STEPS + "slurmstepd: error: *** STEP 7.1 ON a CANCELLED AT 1 ***\n",
            (0, None, None, None),
        ),
    ],
)
def test_slurms_state_and_the_log_make_one_ending(sacct, report, state, code, log, ending):
    sacct(log, State=state, ExitCode=code)
    assert tuple(report("--job", 7, "--json")["ending"].values())[:4] == ending


def test_a_step_that_ran_out_of_ram_is_the_cause_only_if_it_was_the_last(sacct, report):
    killed, later = {"JobID": "7.0", "State": "OUT_OF_MEMORY"}, {"JobID": "7.1", "State": "FAILED"}
    sacct(State="FAILED", ExitCode="1:0", steps=[{}, killed])
    assert report("--job", 7, "--json")["ending"]["cause"] == "host_memory"
    sacct(State="FAILED", ExitCode="1:0", steps=[{}, killed, later])
    assert report("--job", 7, "--json")["ending"]["cause"] is None


def test_reading_a_jobs_log_leaves_no_thread_behind(sacct, report):
    sacct(STEPS + TRACEBACK, State="FAILED", ExitCode="1:0")
    before = set(threading.enumerate())
    assert report("--job", 7, "--json")["ending"]["error"] == "KeyError: 'lr'"
    assert eventually(lambda: before.issuperset(threading.enumerate()), 5)


def test_a_running_job_whose_log_ends_in_an_error(sacct, report):
    sacct(STEPS + TRACEBACK, State="RUNNING", End="Unknown")
    text = words(report("--job", 7))
    assert "It is running." in text
    assert "Check that it does not hang. Its log ends in: KeyError: 'lr' `gputui --job 7` shows it live." in text


@pytest.mark.parametrize(
    ("age", "worry"), [(0, "Its log says 5h to go, but it has 3h left."), (7230, "Its log has not grown for 2h.")]
)
def test_a_running_job_that_will_not_finish_or_has_fallen_silent(sacct, report, age, worry):
    bar = "".join(f"\r {step}%|#   | {step}/100 [1:00:00<5:00:00, 225.00s/it]" for step in (18, 19, 20))
    sacct(bar, written=time.time() - age, State="RUNNING", End="Unknown")
    found = report("--job", 7, "--json")
    assert found["advice"][0] == worry
    assert (found["progress"]["seconds_left"] is None) == bool(age)


def test_what_slurm_mismeasures_when_it_kills_a_job(sacct, report):
    sacct(State="OUT_OF_MEMORY", steps=[{"State": "OUT_OF_MEMORY"}])
    found = report("--job", 7, "--json")
    assert found["slurm"][0]["cores_used_mean"] is None
    assert found["not_judged"][0].endswith("may have missed its peak.")


@pytest.mark.parametrize(
    ("state", "last", "cause"), [("TIMEOUT", 3580, "time_limit"), ("TIMEOUT", 60, None), ("COMPLETED", 3580, None)]
)
def test_a_killed_run_ended_as_its_job_did_only_if_the_job_did_not_go_on(sacct, report, tmp_path, state, last, cause):
    sacct(State=state)
    record(tmp_path / "recordings", [snapshot(last - age) for age in (2, 1, 0)], Header.new("run", "7"))
    ending = report("--last", "--json")["ending"]
    assert ending["cause"] == cause if cause else ending is None


@pytest.mark.parametrize(
    ("fields", "name", "written", "is_read"),
    [
        ({"StdOut": "%u/%N-%4j-%%.txt"}, "ada/gpu01-0007-%.txt", END, True),
        ({"StdOut": "%N.log", "NodeList": "gpu[03,07-09],box"}, "gpu03.log", END, True),
        ({"StdOut": "a\\%j"}, "a%j", END, True),
        ({"SubmitLine": "sbatch -ofirst --output train.log job.sh"}, "train.log", END, True),
        ({"StdOut": "train.log"}, "train.log", END + 60, False),  # a later job has written over it
        ({}, "slurm-7.out", END + 86400, True),
        ({}, "slurm-7.out", START - 86400, False),  # from when the numbers last came round
        ({}, "logs/train_7.err", END, True),
        ({}, "logs/train_77.err", END, False),
        ({"UID": 4242}, "slurm-7.out", END, False),  # another user's job names a file that is not theirs
    ],
)
def test_only_the_jobs_own_log_is_read(sacct, report, tmp_path, fields, name, written, is_read):
    sacct(name=name, written=written, **fields)
    found = report("--job", 7, "--json")
    assert found["logs"] == [str(tmp_path / name)] * is_read
    assert found["not_judged"][0].startswith("No log of its own") != is_read


def test_a_site_that_stores_no_steps(sacct, report):
    sacct(steps=[])
    found = report("--job", 7, "--json")
    assert (found["progress"]["step"], found["not_judged"]) == (
        30,
        ["Slurm has no figures of its use of RAM and GPUs."],
    )


def test_a_log_that_all_elements_share_is_none_of_theirs(sacct, report):
    sacct(name="all-7.out", JobID="7_1", JobIDRaw=8, StdOut="all-%A.out", steps=[{"JobID": "7_1.batch"}])
    assert report("--job", "7_1", "--json")["logs"] == []


def test_a_mount_that_hangs_costs_only_the_log(sacct, report, monkeypatch):
    sacct()
    monkeypatch.setattr(unrecorded, "_LOG_SECONDS", 0.1)
    monkeypatch.setattr(unrecorded, "log_files", lambda _: time.sleep(600))
    found = report("--job", 7, "--json")
    assert found["ending"]["exit_status"] == 0
    assert found["not_judged"][0].startswith("Its log could not be read within")


def test_a_hostile_name_stays_text(sacct, report, tmp_path):
    sacct(JobName="=<b>a|b\n\x1b[2J")
    assert "\x1b" not in report("--job", 7)
    (row,) = csv.DictReader(report("--job", 7, "--csv").splitlines())
    assert (row["name"][:8], row["state"], row["exit_status"]) == ("'=<b>a|b", "COMPLETED", "0")
    report("--job", 7, "--html", tmp_path / "job.html")
    page = (tmp_path / "job.html").read_text()
    assert "&lt;b&gt;" in page
    assert "It finished with exit status 0." in page


def test_a_forgotten_job_is_told_from_its_log_in_this_folder(sacct, report, tmp_path, monkeypatch):
    sacct(STEPS + TRACEBACK, name="slurm-9.out")
    assert "Slurm has no job 9" in report("--job", 9, status=1)
    monkeypatch.chdir(tmp_path)
    found = report("--job", 9, "--json")
    assert (found["slurm"], found["ending"]["error"], found["progress"]["step"]) == ([], "KeyError: 'lr'", 30)


def test_slurm_does_not_answer_for_named_files_or_a_part_of_a_job(sacct, report, tmp_path):
    sacct()
    record(tmp_path / "copied", [snapshot(0, processes=[process(job="8")])])
    for narrowing in ([tmp_path / "copied"], ["--since", "1h"], ["--every", "1m"]):
        assert "`gputui report --job 7`, with nothing else, asks Slurm" in words(
            report("--job", 7, *narrowing, status=1)
        )


def test_a_recording_that_stops_early_gets_the_ending_and_no_shorter_request(sacct, report, tmp_path):
    sacct()
    limits = {"scheduler": "slurm", "time_limit_seconds": 14400}
    seen = [snapshot(t, processes=[process(**limits, time_left_seconds=14400 - t)]) for t in range(300)]
    record(tmp_path / "recordings", seen)
    found = report("--job", 7, "--json")
    assert (found["ending"]["exit_status"], found["request"]) == (0, "--gpus=1 --time=04:00:00")
    assert found["not_judged"] == ["The job went on for 55m01s after its last sample."]


@pytest.mark.parametrize(("said", "status"), [("Segmentation fault", 139), ("Bus error", 11)])
def test_the_log_restores_a_status_that_sacct_has_cut(sacct, report, said, status):
    sacct(f"{STEPS}slurm_script: line 4:  4324 {said}      python a.py\n", State="FAILED", ExitCode="11:0")
    assert report("--job", 7, "--json")["ending"]["exit_status"] == status


def test_a_job_that_failed_after_its_recorded_command_had_finished(sacct, report, tmp_path):
    run(tmp_path / "recordings", "7", samples("7"))
    sacct(STEPS + TRACEBACK, State="FAILED", ExitCode="1:0")
    text = words(report("--job", 7))
    assert "finished with exit status 0. After that, the job failed with exit status 1. First error: KeyError" in text
    assert "No findings" not in text
    sacct(State="TIMEOUT", steps=[{"JobID": "7.0"}])  # an interactive job
    assert report("--job", 7, "--json")["failed_jobs"] == {}


def test_an_element_that_failed_after_its_recorded_command_had_finished(sacct, report, tmp_path):
    run(tmp_path / "recordings", "8", samples("8", array_job="7_1"))
    sacct(JobID="7_1", JobIDRaw=8, State="TIMEOUT", steps=[{"JobID": "7_1.batch"}])
    assert "1 reached its time limit: 7_1" in words(report("--job", 7))


@pytest.mark.parametrize(("ids", "rows"), [("5,7", ["7", "5"]), ("7,9", ["7"])])
def test_of_several_ids_slurm_tells_of_those_not_recorded(sacct, report, tmp_path, ids, rows):
    run(tmp_path / "recordings", "5", samples("5"))
    sacct(State="TIMEOUT")
    found = report("--job", ids, "--json")
    assert [each["job"] for each in found["elements"]] == rows
    assert found["failed_jobs"]["7"]["cause"] == "time_limit"


def test_the_step_that_watched_a_job_is_no_part_of_its_use(sacct, report):
    watcher = {"JobID": "7.0", "SubmitLine": "srun --job-name=gputui --overlap", "TRESUsageInTot": "mem=20G"}
    sacct(steps=[{}, watcher])
    assert "RAM peak 8.0G" in words(report("--job", 7))
