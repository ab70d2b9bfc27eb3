"""Secrets and private names, followed from a real process to every outlet."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from gputui.model.privacy import public
from gputui.model.process import Process
from gputui.model.progress import Progress
from gputui.recording.format import summary_path
from tests.commands import GPUTUI, eventually, gputui, json_of
from tests.standin import node as standin
from tests.standin.scenarios import GAMES, working_h100
from tests.timelines import process, snapshot

ARGUMENTS = ["--hf-token", "hunter2 horse", "--db=postgres://me:hunter2@db", "--tokenizer", "gpt2"]
MASKED = "--hf-token *** --db=postgres://me:***@db --tokenizer gpt2"
PRIVATE = {
    "JPY_SESSION_NAME": "/home/me/private-notes.ipynb", "APPTAINER_CONTAINER": "/images/private.sif",
    "PBS_JOBID": "77.server", "PBS_JOBNAME": "private-name", "MASTER_ADDR": "private-host", "WORLD_SIZE": "2",
}  # fmt: skip
ON_A_GPU = """
import os, pathlib, sys, time
pathlib.Path(os.environ["TESTNODE_CLAIMS"], str(os.getpid())).write_text("0 900")
while not any(pathlib.Path(sys.argv[1]).glob("*.gz")):
    time.sleep(0.05)
sys.stdin.read()
"""


@pytest.fixture
def busy(node):
    """Two launches of two ranks each."""
    processes = []
    for port in ("29500", "29501"):
        for rank in "01":
            env = {**PRIVATE, "MASTER_PORT": port, "RANK": rank}
            processes.append(standin.Process([0], ["python", "kernel.py", *ARGUMENTS], 900, GAMES, env=env))
    return node(standin.Scenario([working_h100(0)], processes))


def text_in(folder):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return b"".join(gzip.decompress(f.read_bytes()) if f.suffix == ".gz" else f.read_bytes() for f in files).decode()


def printed(*arguments, env=None):
    done = gputui(*arguments, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def recorded(command, folder, env):
    """Its folder's text and its textfile's, once it has sampled."""
    textfile = folder.with_suffix(".prom")
    with subprocess.Popen([*command, "-n", "0.1", "--dir", folder, "--textfile", textfile], env=env) as child:
        try:
            eventually(lambda: any(folder.glob("*.gz")) and "gputui_job_gpus" in textfile.read_text())
            exported = textfile.read_text()
        finally:
            child.terminate()
    return text_in(folder), exported


def processes_in(text):
    return next(line["processes"] for line in map(json.loads, text.splitlines()) if line.get("processes"))


def test_no_outlet_of_a_node_has_a_secret(busy, tmp_path):
    stored, exported = recorded([GPUTUI, "record"], tmp_path / "r", busy.env)
    outlets = [stored, printed("--json", env=busy.env), printed("--csv", "processes", env=busy.env)]
    assert all(MASKED in text for text in outlets)
    assert not re.search("hunter2|horse", "".join([*outlets, exported]))
    assert "private-notes" in stored  # only a shared recording loses that


def test_a_run_stores_and_tells_no_secret(node, tmp_path):
    env = node(standin.Scenario([working_h100(0)])).env
    (tmp_path / "train.py").write_text(ON_A_GPU)
    out = tmp_path / "out"
    command = ["env", "KEY=hunter2", sys.executable, tmp_path / "train.py", out, *ARGUMENTS]
    options = ["--dir", out, "--notify", f"cat > {out}/event"]
    done = gputui("run", *options, "--", *command, env=env, stdin=subprocess.DEVNULL)
    eventually(lambda: any(out.glob("*.summary.json")))
    stored = text_in(out)
    assert "env 'KEY=***'" in stored and "train.py" in json.loads((out / "event").read_text())["message"]
    assert not re.search("hunter2|horse", stored + done.stderr)


@pytest.mark.parametrize("with_summary", [True, False])
def test_an_older_recording_is_masked_as_it_is_read(tmp_path, with_summary):
    def with_secret(data):
        return re.sub(rb'"command":"[^"]*"', b'"command":"python a.py --token hunter2"', data)

    old = tmp_path / "old"
    old.mkdir()
    for fixture in (Path(__file__).parents[1] / "fixtures").glob("format-1*/*.gz"):
        size = (old / fixture.name).write_bytes(gzip.compress(with_secret(gzip.decompress(fixture.read_bytes()))))
        if with_summary:
            summary = json.loads(with_secret(summary_path(fixture).read_bytes()))
            summary_path(old / fixture.name).write_text(json.dumps({**summary, "file_bytes": size}))
    (tmp_path / "pages").mkdir()
    printed("report", old, "--html", tmp_path / "pages")
    choices = ([], ["--json"], ["--all"], ["--all", "--json"])
    outlets = [printed("report", old, *flags, env={**os.environ, "COLUMNS": "200"}) for flags in choices]
    outlets.append(text_in(tmp_path / "pages"))
    assert [("--token ***" in text, "hunter2" in text) for text in outlets] == [(True, False)] * 5


def test_a_shared_recording_has_no_text_from_an_environment(busy, tmp_path):
    stored, exported = recorded([GPUTUI, "record", "--shared"], tmp_path / "r", busy.env)
    assert not re.search('private|2950[01]"', stored + exported)
    rows = sorted(processes_in(stored), key=lambda row: busy.pids.index(row["pid"]))
    groups = [row["rank_group"] for row in rows]
    assert groups[0] == groups[1] != groups[2] == groups[3]
    assert [(row["job"], row["rank"]) for row in rows] == [("77", 0), ("77", 1)] * 2
    assert rows[0]["command"].endswith(MASKED) and rows[0]["user"]


@pytest.fixture
def with_hidepid():
    """The start of a command that sees a /proc of its own."""
    start = ["unshare", "--mount", "sh", "-c", 'mount -t proc -o hidepid=2 proc /proc && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*start, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to mount")
    return start


def test_with_hidepid_nothing_shared_names_an_owner_or_a_command(busy, tmp_path, with_hidepid):
    stored, exported = recorded([*with_hidepid, GPUTUI, "record", "--shared"], tmp_path / "r", busy.env)
    assert not re.search("kernel.py|games", stored + exported)
    assert {(row["uid"], row["job"], row["gpu_memory_bytes"]) for row in processes_in(stored)} == {
        (None, "77", 900 << 20)
    }
    assert json_of("report", tmp_path / "r", "--job", "77")["gpus"]

    (tmp_path / "train.py").write_text(ON_A_GPU)
    out = tmp_path / "run"
    command = [GPUTUI, "run", "--shared", "--dir", out, "--", sys.executable, tmp_path / "train.py", out]
    subprocess.run([*with_hidepid, *command], env=busy.env, stdin=subprocess.DEVNULL, check=True)
    eventually(lambda: any(out.glob("*.summary.json")))
    assert "train.py" not in text_in(out)


@pytest.mark.parametrize("hidepid", [False, True])
def test_a_new_text_field_is_not_shared_unawares(hidepid):
    texts = {field.name: "x" for field in msgspec.structs.fields(Process) if "str" in str(field.type)}
    (shared,) = public(snapshot(0, processes=[process(**texts)], hidepid=hidepid)).processes
    our_own_words = {"type", "error", "state", "scheduler"}
    as_in_ps = set() if hidepid else {"user", "command", "parent_command"}
    assert {name for name in texts if getattr(shared, name) == "x"} == our_own_words | as_in_ps


def test_progress_is_shared_without_its_loss():
    progress = Progress(step=40, total=2000, loss=0.25, bad_losses=0)
    (shared,) = public(snapshot(0, processes=[process(progress=progress)])).processes
    assert shared.progress == Progress(step=40, total=2000)
