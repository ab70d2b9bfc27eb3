"""Requests over a link, and the protocol number that both of its ends state."""

import itertools
import json
import queue
import subprocess
from contextlib import contextmanager

import pytest

from gputui.model import codec
from gputui.model.gpu import Instance
from gputui.model.requests import Identity, Inspect, ReadStacks
from gputui.sources.remote import link
from gputui.sources.remote.agent import PROTOCOL
from gputui.sources.remote.routes import HostRoutes, host_target
from gputui.sources.remote.source import RemoteSource
from tests.commands import GPUTUI, gputui
from tests.standin.node import Scenario
from tests.standin.scenarios import trainer, working_h100
from tests.timelines import gpu, snapshot

UPGRADE_THE_HOST = f"too old (protocol 1, and the viewer has {PROTOCOL}). Upgrade it, or name a newer one"
UPGRADE_THE_VIEWER = "Upgrade the gputui that you are watching from"
STACKS = ReadStacks((Identity(100, 1),))


@contextmanager
def connected(target):
    source = RemoteSource([target], 1)
    samples = queue.SimpleQueue()
    source.start(samples.put, lambda: None)
    try:
        yield source, samples.get(timeout=60)
    finally:
        source.stop()


def ask(source, request):
    answers = queue.SimpleQueue()
    source.ask(source.hosts[0], request, answers.put)
    return answers.get(timeout=40)


@contextmanager
def agent(env, *options):
    command = [GPUTUI, "--json", "--follow", "--attached", f"--protocol={PROTOCOL}", *options]
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        assert json.loads(process.stdout.readline()) == {"protocol": PROTOCOL}
        yield process


@pytest.mark.parametrize(
    ("script", "advice"),
    [
        (f"echo \"gputui: '--protocol={PROTOCOL}' is not an option.\" >&2; exit 2", UPGRADE_THE_HOST),
        ("""echo '{"protocol":1}'; cat >/dev/null""", UPGRADE_THE_HOST),
        ("""echo '{"protocol":99}'; cat >/dev/null""", UPGRADE_THE_VIEWER),
    ],
)
def test_a_viewer_says_which_end_to_upgrade(hosts, script, advice):
    hosts(box=script)
    with connected(host_target("box", 1, None)) as (_, sample):
        assert advice in sample.error


def test_an_agent_refuses_a_viewer_that_states_no_protocol():
    done = gputui("--json", "--follow", "--attached", "--demo", input="")
    assert (done.returncode, json.loads(done.stdout)) == (1, {"protocol": PROTOCOL})
    assert UPGRADE_THE_VIEWER in done.stderr


def test_each_request_has_its_own_time_out(hosts, tmp_path, monkeypatch):
    monkeypatch.setattr(link, "_ANSWER_SECONDS", 0.1)
    (tmp_path / "sample").write_bytes(codec.encode(snapshot(0)))
    late = '{"ticket":1,"answer":{"error":"late"}}'
    hosts(slow=f"cat sample; grep -q ReadStacks; sleep 0.5; echo '{late}'; cat >/dev/null")
    with connected(host_target("slow", 1, None)) as (source, _):
        assert ask(source, Inspect(100, 1)).error == "the host did not answer"
        assert ask(source, STACKS).error == "late"


def test_confined_gpus_are_renumbered_and_an_agent_without_heartbeats_leaves(node):
    confined = node(Scenario([working_h100(0, minor=6), working_h100(1, minor=7)], [trainer(0, job=7)]))
    with agent(confined.env, "--job=7", "--given=6,7", "--interval=60") as process:
        sample = codec.decode_snapshot(process.stdout.readline())
        assert [gpu.allocated_to for gpu in sample.gpus] == ["7", "7"]
        assert process.wait(60) == 0  # its input is still open, as under an srun that was killed


@pytest.fixture
def routes(tmp_path):
    """Gives the first sample and the notice for a job of four GPUs, whose routes show so many, or fail."""

    def route(number, shown):
        if isinstance(shown, str):
            return ["sh", "-c", f"echo {shown} >&2; exit 1"]
        (tmp_path / str(number)).write_bytes(codec.encode(snapshot(0, shown, [], driver=f"route {number}")))
        return ["sh", "-c", f"cat {tmp_path}/{number}; cat >/dev/null"]

    def watch(*shown):
        target = HostRoutes("gpu01", tuple(itertools.starmap(route, enumerate(shown))), gpu_count=4)
        with connected(target) as (source, sample):
            return sample.driver, source.notice

    return watch


FOUR = [gpu(index) for index in range(4)]


def test_a_route_that_hides_gpus_gives_way_to_one_that_shows_them_all(routes):
    denied = [*FOUR[:2], *(each.unread("no permission", None) for each in FOUR[2:])]
    assert routes(FOUR[:2], "refused", denied, FOUR) == ("route 3", "")


def test_each_mig_slice_counts_as_one_of_the_jobs_gpus(routes):
    assert routes([gpu(instances=tuple(map(Instance, range(4))))], FOUR) == ("route 0", "")


def test_where_no_route_shows_all_gpus_the_best_is_taken_with_a_notice(routes):
    assert routes(FOUR[:1], FOUR[:3], "refused", FOUR[:2]) == (
        "route 1",
        "Only 3 of the job's 4 GPUs on gpu01 can be seen, so the others and their processes are missing (refused).",
    )
