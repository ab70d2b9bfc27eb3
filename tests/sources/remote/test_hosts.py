"""Other hosts, through a mock ssh that runs a shell script in place of each."""

import os

import psutil
import pytest

from gputui.base.units import MIB
from gputui.model import codec
from tests.commands import GPUTUI, expect, gputui, json_lines, json_of, live
from tests.sources.following import followed
from tests.timelines import gpu, snapshot

DEAD = "echo 'ssh: connect to host dead port 22: No route to host' >&2; exit 255"
STAY = "cat >/dev/null"


def lines_in(path, snapshots):
    path.write_bytes(b"".join(map(codec.encode, snapshots)))
    return path


def test_each_bad_host_shows_its_error_and_holds_up_no_other(hosts, gpu_node, tmp_path):
    evil = lines_in(tmp_path / "evil", [snapshot(-(10**9), [gpu(name="\x1b]52;c;x\x07")], host="good")])
    hosts(
        dead=DEAD,
        bare="echo 'sh: gputui: not found' >&2; exit 127",
        flood="exec yes '{\"version\":1'",
        endless="exec cat /dev/zero",
        newer=f"echo '{{\"version\":2}}'; {STAY}",
        silent=STAY,
        evil=f"cat {evil}; {STAY}",
    )
    lines = json_lines("--host", "silent,dead,bare,flood,endless,newer,evil,good", env=gpu_node.env)
    shown = {line["host"]: line for line in lines}
    reasons = {
        "dead": "No route",
        "bare": "Install it",
        "flood": "not gputui's",
        "endless": "16 MiB",
        "newer": "upgrade",
        "silent": "not responding",
    }
    for host, reason in reasons.items():
        assert reason in shown[host]["error"]
    assert shown["good"]["processes"][0]["pid"] == gpu_node.pids[0]
    assert list(shown).index("evil") < list(shown).index("silent")
    assert shown["evil"]["gpus"][0]["name"].isprintable()
    assert shown["evil"]["time"][:4] == shown["good"]["time"][:4]


def test_a_host_is_retried_and_one_that_goes_quiet_shows_its_age(hosts, gpu_node, tmp_path):
    hosts(
        flaky='[ -e tried ] || { touch tried; exit 255; }; exec sh -c "$1"',
        quiet=f"cat {lines_in(tmp_path / 'quiet', [snapshot(0)])}; {STAY}",
    )
    with followed("--host", "flaky,quiet", "-n", "0.2", env=gpu_node.env) as viewer:
        viewer.until(lambda line: line["host"] == "flaky" and line["gpus"])
        quiet = viewer.until(lambda line: line["host"] == "quiet" and line["error"])
    assert quiet["stale_seconds"] > 3
    assert (quiet["gpus"][0]["utilization_percent"], quiet["processes"][0]["cpu_percent"]) == (None, None)


@pytest.mark.parametrize("afterwards", [STAY, "exit"])
def test_samples_that_arrive_bunched_lose_no_xid(hosts, tmp_path, afterwards):
    raised = {2: (79,), 4: (48, 79), 5: (63,)}
    bunch = [snapshot(second, [gpu(0), gpu(1, second, xids=raised.get(second, ()))]) for second in range(9)]
    hosts(box=f"cat {lines_in(tmp_path / 'bunch', bunch)}; {afterwards}")
    with followed("--host", "box", "-n", "10", env=os.environ) as viewer:
        last = viewer.until(lambda line: line["gpus"][1]["utilization_percent"] == 8)
    assert [[gpu["xids"] for gpu in line["gpus"]] for line in viewer.seen] == [[[], []], [[], [79, 48, 63]]]
    assert ("hardware", [1]) in [(finding["kind"], finding["gpus"]) for finding in last["findings"]]


def test_floods_stay_out_of_the_viewers_memory(hosts):
    """Each of these once left 32 MiB behind on every attempt."""
    floods = {"text": "exec yes junk", "bytes": "exec cat /dev/urandom", "errors": "timeout 2 yes junk >&2"}
    hosts(**floods)
    with followed("--host", ",".join(floods), env=os.environ) as viewer:
        viewer.until(lambda _: len({line["host"] for line in viewer.seen}) == len(floods))
        assert psutil.Process(viewer.process.pid).memory_info().rss < 64 * MIB


def test_a_host_cannot_make_up_gpus_without_end(hosts, tmp_path):
    samples = [snapshot(0, [gpu(index, uuid=f"GPU-{part}-{index}") for index in range(130)], []) for part in "ab"]
    hosts(box=f"cat {lines_in(tmp_path / 'samples', samples)}; {STAY}")
    with followed("--host", "box", "-n", "0.1", env=os.environ) as viewer:
        last = viewer.until(lambda line: line["error"])
    assert last["error"] == "it has listed more than the limit of 256 GPUs"


def test_record_check_and_a_remote_command(hosts, gpu_node):
    hosts(dead=DEAD)
    env = gpu_node.env
    assert gputui("record", "--host", "a,b", "--for", 3, "-n", 0.5, env=env).returncode == 0
    assert [gpu["host"] for gpu in json_of("report")["gpus"]] == ["a", "b"]
    assert len(json_of("--host", "a", "--remote-command", f"{GPUTUI} --demo", env=env)["gpus"]) == 8
    assert json_of("check", "--for", 1, "--host", "a", env=env)["gpus"][0]["host"] == "a"
    assert gputui("--host", "dead", env=env).returncode == 1


def test_inspecting_and_signalling_a_remote_process(hosts, gpu_node):
    hosts(dead=DEAD)
    with live("--host", "a,dead", env=gpu_node.env) as terminal:
        expect(terminal, gpu_node.pids[0], "No route", timeout=60)
        terminal.send("e")
        expect(terminal, "SLURM_JOB_ID=8054170", "HF_TOKEN=***")
        terminal.send("x")
        expect(terminal, "Send TERM")
        for _ in range(5):  # one that is typed in the instant that the dialog appears is ignored
            terminal.send("y")
            if terminal.wait_for(lambda screen: "Send TERM" not in screen, 5):
                break
        expect(terminal, "Sent TERM", "ended")
