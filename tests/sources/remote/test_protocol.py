"""Requests over a link, also between different releases. The lines written out here are the first one's."""

import json
import queue
import subprocess
import sys
from contextlib import contextmanager

from gputui.model import codec
from gputui.model.requests import Identity, Inspect, ListHolders, ReadStacks
from gputui.sources.remote import tickets
from gputui.sources.remote.routes import host_target
from gputui.sources.remote.source import Remote
from tests.commands import GPUTUI, eventually
from tests.standin.node import Scenario
from tests.standin.scenarios import trainer, working_h100
from tests.timelines import snapshot

# Like the first release's agent, it drops what it does not know without a word.
FIRST_AGENT = """
import json, sys
print(sys.argv[1], flush=True)
for line in filter(str.strip, sys.stdin):
    asked = json.loads(line)
    answer = {"error": None, "details": None, "pcie": None}
    if asked["question"]["type"] == "Inspect":
        answer["details"] = {"parents": [[1, "init"]], "children": [[0, 9, "worker"]], "log": ["step 1"]}
    if asked["question"]["type"] in ("Inspect", "SendSignal", "MeasurePcie"):
        print(json.dumps({"ticket": asked["ticket"], "answer": answer}), flush=True)
"""
STACKS = ReadStacks((Identity(100, 1),))


@contextmanager
def connected(host):
    source = Remote([host_target(host, 1, None)], 1)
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
    command = [GPUTUI, "--json", "--follow", "--attached", *options]
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        yield process


def test_the_first_release_on_the_host_works_or_says_what_to_do(hosts, tmp_path):
    (tmp_path / "agent.py").write_text(FIRST_AGENT)
    (tmp_path / "sample").write_bytes(codec.encode(snapshot(0)))
    hosts(old=f'exec {sys.executable} agent.py "$(cat sample)"')
    with connected("old") as (source, _):
        for request in (STACKS, ListHolders(0)):
            assert "too old for this. Upgrade it" in ask(source, request).error
        details = ask(source, Inspect(100, 1)).details
        assert (details.log, details.children[0].command) == (("step 1",), "worker")
        assert eventually(lambda: source.notice).startswith("Upgrade gputui on old ")


def test_each_request_has_its_own_time_out(hosts, tmp_path, monkeypatch):
    monkeypatch.setattr(tickets, "_ANSWER_SECONDS", 0.1)
    (tmp_path / "sample").write_bytes(codec.encode(snapshot(0)))
    late = '{"ticket":1,"answer":{"error":"late"}}'
    hosts(slow=f"cat sample; grep -q ReadStacks; sleep 0.5; echo '{late}'; cat >/dev/null")
    with connected("slow") as (source, _):
        assert ask(source, Inspect(100, 1)).error == "the host did not answer"
        assert ask(source, STACKS).error == "late"


def test_an_agent_answers_the_first_release_and_refuses_a_later_ones_request(gpu_node):
    with agent(gpu_node.env) as process:
        (sample,) = json.loads(process.stdout.readline())["processes"]
        inspect = {"type": "Inspect", "pid": sample["pid"], "start_ticks": sample["start_ticks"]}
        for ticket, question in enumerate([inspect, {"type": "FromTheFuture", "padding": "x" * 100_000}]):
            process.stdin.write(json.dumps({"ticket": ticket, "question": question}).encode() + b"\n")
        answers = {}
        while len(answers) < 2:
            line = json.loads(process.stdout.readline())
            if "ticket" in line:
                answers[line["ticket"]] = line["answer"]
    assert "train.py" in answers[0]["details"]["command"]
    assert "Upgrade it" in answers[1]["error"]


def test_confined_gpus_are_renumbered_and_an_agent_without_heartbeats_leaves(node):
    confined = node(Scenario([working_h100(0, minor=6), working_h100(1, minor=7)], [trainer(0, job=7)]))
    with agent(confined.env, "--job=7", "--given=6,7", "--interval=60") as process:
        sample = codec.decode_snapshot(process.stdout.readline())
        assert [gpu.allocated_to for gpu in sample.gpus] == ["7", "7"]
        assert process.wait(60) == 0  # its input is still open, as under an srun that was killed
