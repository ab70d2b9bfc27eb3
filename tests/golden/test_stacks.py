"""What `gputui stacks` prints, whole."""

import json

import pytest

from gputui.cli.main import run
from gputui.model.requests import Answer
from gputui.model.stacks import Stack, StackFrame, Thread
from gputui.sources.source import Source
from tests.timelines import gpu, process, snapshot

TORCH = "/opt/venv/lib/python3.12/site-packages/torch/distributed"
MAIN = StackFrame("<module>", "/home/ada/train.py", 140)
SAVING = (StackFrame("save_checkpoint", "/home/ada/train.py", 88), MAIN)
WAITING = (
    StackFrame("all_reduce", f"{TORCH}/distributed_c10d.py", 2806),
    StackFrame("wrapper", f"{TORCH}/c10d_logger.py", 83),
    StackFrame("step", "/home/ada/train.py", 61),
    MAIN,
)
HELPERS = tuple(Thread(9000 + number, "nccl", "sleeping", "do_poll") for number in range(3))
STACKS = {
    **{7716 + rank: Stack(7716 + rank, "python", False, (Thread(7716 + rank, "MainThread", "running", None, WAITING), *HELPERS)) for rank in range(8)},
    7718: Stack(7718, "python", False, (Thread(7718, "MainThread", "disk-sleep", "rpc_wait_bit_killable", SAVING),)),
    510: Stack(510, "kernel", None, (Thread(510, "namd3", "running"),), hint="PID 510 belongs to mail."),
    511: Stack(511, "kernel", None, (Thread(511, "namd3", "running"),), hint="PID 511 belongs to mail."),
    600: Stack(600, "python", True, (Thread(600, "MainThread", "running", None, (StackFrame("fit", "/tmp/fit.py", 9),)),)),
    601: Stack(601, error="it has ended, or is not visible from here"),
}  # fmt: skip


class Fixed(Source):
    def __init__(self, interval):
        super().__init__()
        self.hosts = ("gpu01", "gpu02")

    def produce(self, emit):
        for host, ranks in (("gpu01", range(4)), ("gpu02", range(4, 8))):
            rows = [process(7716 + rank, rank % 4, job="8101", rank=rank, rank_group="job 8101") for rank in ranks]
            if host == "gpu01":
                rows += [process(pid, job="8202") for pid in (510, 511)]
                rows += [process(600, 1, job=None), process(600, 2, job=None), process(601, job=None)]
                rows.append(process(80, type="G", job=None))
            emit(snapshot(0, [gpu(index) for index in range(4)], rows, host))

    def ask(self, host, request, reply):
        reply(Answer(stacks=tuple(STACKS[pid] for pid, _ in request.processes)))


CASES = {
    "stacks": ("", 120),
    "stacks-job-narrow-ascii": ("--job 8101 --ascii", 60),
    "stacks-full": ("--job 8101 --full", 80),
    "stacks-json": ("--pid 7718,601 --json", 80),
    "stacks-none-read": ("--pid 601", 80),
    "stacks-no-match": ("--job 5", 80),
}


@pytest.mark.parametrize("name", CASES)
def test_stacks(golden, capfd, monkeypatch, name):
    arguments, width = CASES[name]
    monkeypatch.setattr("gputui.sources.demo.source.Demo", Fixed)
    monkeypatch.setenv("COLUMNS", str(width))
    status = run(["stacks", "--demo", *arguments.split()])
    out, err = capfd.readouterr()
    if "--json" in arguments:
        out = json.dumps(json.loads(out), indent=1) + "\n"
    golden(name, f"{out}{err}[exit status {status}]")
