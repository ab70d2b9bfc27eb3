"""The log, however the job was started."""

import itertools
import os
import pty
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest

from gputui.collect.details import DetailsReader
from gputui.collect.logs.finder import OUTPUT, find_logs
from gputui.collect.processes import ProcessReader
from gputui.model.requests import Inspect
from tests.collect.proc.programs import NOBODY, as_nobody, descendants, details_of, identity_of, needs_root, sampled
from tests.commands import eventually

JOB = "sh -c 'echo step 1; echo Traceback >&2; exec sleep 600'"
_JOB_IDS = itertools.count(os.getpid() * 100)


@pytest.fixture
def job_id():
    """No other test's: the finder sees every srun on the machine, and an earlier test's reply may come late."""
    return str(next(_JOB_IDS))


@pytest.fixture
def public():
    """A folder that an ordinary user can write in."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o777)
    yield folder
    shutil.rmtree(folder)


def logs_of(pid):
    return [(log.name, os.path.basename(log.path), log.lines) for log in details_of(pid).logs]


def under_a_step_daemon(spawn, job_id, variables=(), **options):
    """As under srun: the task writes to a pipe whose reader has no file."""
    env = dict(variables, SLURM_JOB_ID=job_id)
    daemon = spawn("sh", "-c", "{ sleep 600; true; } 2>&1 | cat", env=env, **options)
    return descendants(daemon, "sleep")[0]


BOTH = [("standard output", "out", ("step 1", "Traceback"))]
APART = [("standard output", "out", ("step 1",)), ("standard error", "err", ("Traceback",))]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (f"{JOB} > out 2>&1", BOTH),
        (f"{JOB} > out 2> err", APART),
        (f"{JOB} 2> err", APART[1:]),
        (f"{JOB} 2>&1 | tee out", BOTH),
        (f"{JOB} 2>&1 | tee -a out > copy", BOTH),
        (f"{JOB} 2>&1 | cat | cat > out", BOTH),
        (f"{JOB} 2> >(cat > err) | tee out", APART),
        (f"exec > >(tee out) 2>&1; {JOB}", BOTH),
        (f"mkfifo fifo; cat < fifo > out & {JOB} > fifo 2>&1", BOTH),
        # A launcher that reads the pipe itself, and prints what it reads.
        (f"exec > out; exec 5< <({JOB} 2>&1); while read -u 5 line; do echo $line; done", BOTH),
    ],
)
def test_the_file_is_found(spawn, tmp_path, script, expected):
    (pid,) = descendants(spawn("bash", "-c", f"{script}; true", cwd=tmp_path), "sleep")
    eventually(lambda: logs_of(pid) == expected)


def test_a_pipe_is_never_opened(spawn):
    program = spawn("sh", "-c", "sh -c 'echo mine; exec sleep 600' 2>&1; true", stdout=subprocess.PIPE)
    (pid,) = descendants(program, "sleep")
    assert "mine" not in (details_of(pid).log or ())
    assert program.stdout.readline() == b"mine\n"


def test_output_that_goes_nowhere_is_not_given_the_parents_log(spawn, tmp_path):
    script = spawn("sh", "-c", "exec > out; (exec sleep 600 > /dev/null); true", cwd=tmp_path)
    details = details_of(descendants(script, "sleep")[0])
    assert (details.logs, details.unreadable["log"]) == ([], "its standard output is not a file (/dev/null)")


def test_a_terminal_leads_to_the_launcher_only_if_it_is_not_the_users(spawn, tmp_path):
    master, slave = pty.openpty()
    name = os.ttyname(slave)
    script = f"exec > out; (exec sleep 600 > {name}) & (exec setsid --ctty tail -f /dev/null <> {name} >&0); wait"
    launcher = spawn("sh", "-c", script, cwd=tmp_path)
    (rank,), (interactive,) = descendants(launcher, "sleep"), descendants(launcher, "tail")
    try:
        assert logs_of(rank) == [("standard output", "out", ())]
        assert details_of(interactive).unreadable["log"] == f"its standard output is not a file ({name})"
    finally:
        os.kill(interactive, 9)
        os.close(master)
        os.close(slave)


def test_slurm_is_asked_last(spawn, tmp_path, scontrol, job_id):
    (tmp_path / "out").write_text("step 1\n")
    (tmp_path / "err").write_text("Traceback\n")
    scontrol(job_id, f"StdErr={tmp_path}/err", f"StdOut={tmp_path}/out")
    assert logs_of(under_a_step_daemon(spawn, job_id)) == APART


def test_the_jobs_srun_knows_better_than_the_controller(spawn, tmp_path, scontrol, job_id):
    scontrol(job_id, f"StdOut={tmp_path}/record")
    (tmp_path / "srun").symlink_to(shutil.which("sleep"))
    script = spawn("sh", "-c", "./srun 600 > train.log 2>&1; true", cwd=tmp_path, env={"SLURM_JOB_ID": job_id})
    descendants(script, "srun")
    assert logs_of(under_a_step_daemon(spawn, job_id)) == [("standard output", "train.log", ())]


def test_an_srun_that_made_its_own_job_is_known_by_its_port(spawn, tmp_path, scontrol, job_id):
    scontrol(job_id, "Command=python")
    (tmp_path / "srun").symlink_to(sys.executable)
    ports = {}
    for name in ("other", "train"):
        with socket.create_server(("127.0.0.1", 0)) as server, open(tmp_path / f"{name}.log", "w") as log:
            ports[name] = str(server.getsockname()[1])
            sleep = [tmp_path / "srun", "-c", "import time; time.sleep(600)"]
            spawn(*sleep, stdout=log, stderr=log, pass_fds=[server.fileno()])

    def logs_if_submitted_on(host):
        variables = {"SLURM_SRUN_COMM_PORT": ports["train"], "SLURM_SUBMIT_HOST": host}
        return logs_of(under_a_step_daemon(spawn, job_id, variables))

    assert logs_if_submitted_on(socket.gethostname()) == [("standard output", "train.log", ())]
    assert logs_if_submitted_on("another-host") == []


def test_a_job_with_no_file_says_so(spawn, scontrol, job_id):
    scontrol(job_id, "Command=bash")
    reason = details_of(under_a_step_daemon(spawn, job_id)).unreadable["log"]
    assert reason.endswith(f"job {job_id}: look where its srun was started")


def test_progress_bars_colours_and_controls(spawn, tmp_path):
    (tmp_path / "out").write_bytes(b"\x1b[31mred\x1b[0m\n1%\r99%\n\x1b]0;x\x07\xff\n")
    with open(tmp_path / "out", "a") as log:
        assert details_of(spawn(stdout=log).pid).log == ("red", "99%", "\ufffd]0;x\ufffd\ufffd")


def test_a_search_goes_far_behind_the_lines_that_are_shown(spawn, tmp_path):
    (tmp_path / "out").write_text("loss is NaN\n" + "step\n" * 100_000)
    with open(tmp_path / "out", "a", buffering=1) as log:
        pid, inspector = spawn(stdout=log).pid, DetailsReader()
        assert details_of(pid, inspector).log == ("step",) * 200
        assert details_of(pid, inspector, search="nan").log == ("loss is NaN",)
        log.write("nan again\n")
    assert details_of(pid, inspector, search="nan").log == ("loss is NaN", "nan again")


def test_what_the_log_held_before_can_be_left_out(spawn, tmp_path):
    (tmp_path / "out").write_text("old\nnew\n")
    with open(tmp_path / "out", "a") as log:
        (file,) = find_logs(spawn(stdout=log).pid).files
    assert [file.tail(start=start) for start in (4, 8, 9)] == [("new",), (), ("old", "new")]


def test_the_age_is_that_of_the_newer_stream(spawn, tmp_path):
    with open(tmp_path / "out", "w") as out, open(tmp_path / "err", "w") as err:
        pid = spawn(stdout=out, stderr=err).pid
    for name, age in (("out", 9000), ("err", 600)):
        os.utime(tmp_path / name, (0, time.time() - age))
    assert [log.age_seconds for log in details_of(pid).logs] == pytest.approx([9000, 600], abs=30)
    reader = ProcessReader()
    (row,) = sampled([pid], lambda row: row.log_age_seconds, reader)
    assert row.log_age_seconds == pytest.approx(600, abs=30)
    (tmp_path / "out").touch()
    sampled([pid], lambda row: row.log_age_seconds is not None and row.log_age_seconds < 30, reader)


def test_a_file_system_that_hangs_makes_the_age_unknown_and_holds_up_nothing(spawn, tmp_path, monkeypatch):
    with open(tmp_path / "out", "w") as log:
        program = spawn("sh", "-c", "sleep 600 & wait", stdout=log)
    reader, answers = ProcessReader(), threading.Event()
    sampled([program.pid], lambda row: row.log_age_seconds is not None, reader)
    monkeypatch.setattr("gputui.collect.logs.follower.age_of", lambda status: int(answers.wait()))
    try:
        sampled([program.pid], lambda row: row.log_age_seconds is None and row.worker_count == 1, reader)
    finally:
        answers.set()


@pytest.mark.parametrize("was_inspected", [True, False])
def test_after_the_end_only_the_file_that_was_open_is_read(spawn, tmp_path, was_inspected):
    (tmp_path / "secret").write_text("secret\n")
    inspector = DetailsReader()
    with open(tmp_path / "out", "w", buffering=1) as log:
        program = spawn(stdout=log)
        request = Inspect(*program.identity)
        if was_inspected:
            assert inspector.answer(request).details.log == ()
        else:
            sampled([program.pid], lambda row: row.log_age_seconds is not None)
        log.write("CUDA out of memory\n")
    program.kill()
    program.wait()
    (tmp_path / "out").unlink()
    (tmp_path / "out").symlink_to(tmp_path / "secret")
    answer = inspector.answer(request)
    assert answer.details.log == ("CUDA out of memory",)
    assert "has ended" in answer.error


def test_a_file_that_is_open_only_for_reading_is_no_log(spawn, tmp_path):
    (tmp_path / "secret").write_text("secret\n")
    with open(tmp_path / "secret") as file:
        assert find_logs(spawn(stdout=file).pid).files == []


@needs_root
def test_root_is_not_shown_a_file_that_the_jobs_owner_merely_named(spawn, public, scontrol, job_id):
    (public / "secret").write_text("secret\n")
    (public / "out").symlink_to(public / "secret")
    scontrol(job_id, f"StdOut={public}/out")
    logs = find_logs(under_a_step_daemon(spawn, job_id, user=NOBODY, cwd=public), job_id)
    assert (logs.files, logs.reasons[OUTPUT]) == ([], f"{public}/secret does not belong to the owner of the process")


@needs_root
def test_an_ordinary_user_follows_their_own_pipe_and_is_told_why_not_anothers(spawn, public):
    script = spawn("sh", "-c", f"{JOB} 2>&1 | tee out", cwd=public, user=NOBODY, group=NOBODY)
    (own,) = descendants(script, "sleep")
    eventually(lambda: as_nobody(lambda: logs_of(own)) == BOTH)
    other = identity_of(spawn().pid)
    unreadable = as_nobody(lambda: DetailsReader().answer(Inspect(*other)).details.unreadable)
    assert unreadable == dict.fromkeys(
        ["disk", "environment", "directory", "log", "error_log"], "not readable: permission denied"
    )
