"""A real tqdm bar in a real Slurm job whose time will run out."""

import json
import re
import sys

import pytest

from tests.commands import GPUTUI, eventually
from tests.standin.node import Scenario
from tests.standin.scenarios import working_h100
from tests.standin.slurm import running_cluster

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("cluster")]
PROGRAM = """
import os, pathlib, time, tqdm
pathlib.Path(os.environ["TESTNODE_CLAIMS"], str(os.getpid())).write_text("0 1000")
for _ in tqdm.trange(100_000):
    time.sleep(0.05)
"""


def test_check_says_that_a_job_will_overrun_its_limit(tmp_path):
    (tmp_path / "fit.py").write_text(PROGRAM)
    log = tmp_path / "job.out"
    with running_cluster(Scenario([working_h100(index) for index in range(4)], [])) as cluster:
        job = cluster.submit(
            "--gres=gpu:1", "-t", "10", "-o", str(log), script=f"exec {sys.executable} {tmp_path}/fit.py"
        )
        eventually(lambda: log.exists() and re.search(r" \d{2,}/100000", log.read_text()))
        done = cluster.run(GPUTUI, "check", "--job", job, "--for", "8", "--patience", "1", "--json")
    report = json.loads(done.stdout)
    (found,) = [each for each in report["findings"] if each["kind"] == "overrun"]
    assert (done.returncode, found["severity"]) == (3, "warning")
    assert re.fullmatch(r"At [\d.]+ steps/s it needs \d+h\w* more, and [89]m are left.", found["message"])
    assert report["per_job"][0]["progress"]["total"] == 100_000
