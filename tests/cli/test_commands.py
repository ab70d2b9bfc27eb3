import csv
import gzip
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gputui.cli.free import offers
from gputui.cli.main import run
from gputui.cli.parser import COMMANDS, build
from gputui.model import Finding, Gpu, Instance, Process, Snapshot
from gputui.recording.report import GpuUse, ProcessUse
from gputui.units import GIB
from tests.commands import GPUTUI, eventually, gputui, json_lines, json_of
from tests.standin.node import Scenario
from tests.standin.scenarios import trainer, working_h100
from tests.timelines import gpu, snapshot

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--sort size", "'size' is not a column. Choose from"), ("-n 0", "'0' is not valid"), ("-n nan", "'nan'"),
        ("-p 1,x", "'x'"), ("--csv rows", "gpus"), ("--count 0", "'0'"), ("--demo -i 9", "no GPU '9'"), ("--demo -u mial", "no user 'mial'"),
        ("--patience soon", "'soon'"), ("chek", "not a command"), ("--json --csv", "not allowed"), ("free --memory 20", "unit"),
        ("record --keep 30", "needs a unit"), ("report --since 01/02/2026", "ambiguous"), ("run --", "needs a command"),
        ("--host=-oProxyCommand=x", "not a host name"), ("--host a;b", "not a host name"), ("--job=$(id)", "not valid"),
        ("--host n[1-999999999]", "limit of 1,000 hosts"), ("-p \x1b[2J", "'\ufffd[2J'"),
    ],
)  # fmt: skip
def test_a_bad_value_gets_one_line_and_status_2(arguments, words, capfd):
    assert run(arguments.split(" ")) == 2
    error = capfd.readouterr().err
    assert words in error and error.count("\n") == 1


def test_filters_apply_to_every_form(node):
    busy = node("busy")
    found = json_of("-i", "2, 3", "-j", "8054171", "-p", f"{busy.pids[0]},{busy.pids[9]}", env=busy.env)
    assert ([g["index"] for g in found["gpus"]], [p["pid"] for p in found["processes"]]) == ([2, 3], [busy.pids[9]])
    rows = list(
        csv.DictReader(
            gputui("--csv", "Processes", "-p", busy.pids[9], "--count", 2, "-n", 0.1, env=busy.env).stdout.splitlines()
        )
    )
    assert [row["pid"] for row in rows] == [str(busy.pids[9])] * 2
    assert {p["uid"] for p in json_of("-u", env=busy.env)["processes"]} == {os.getuid()}


def test_csv_leaves_unknowns_empty_and_formulas_inert(node):
    rows = list(csv.DictReader(gputui("--csv", "processes", env=node("odd").env).stdout.splitlines()))
    assert [row["command"][:7] for row in rows if "cmd()" in row["command"]] == ["'=cmd()"]
    assert [row["gpu_memory_bytes"] for row in rows if "no_memory" in row["command"]] == [""]


def test_a_bare_environment_gets_an_ascii_snapshot():
    done = gputui("--demo", env={"LC_ALL": "C"})
    assert done.returncode == 0 and done.stdout.isascii() and "DEMO" in done.stdout and "\x1b" not in done.stdout


def test_a_closed_pipe_ends_it_quietly():
    with subprocess.Popen(
        [GPUTUI, "--demo", "--json", "--follow", "-n", "0.1"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        child.stdout.close()
        assert (child.wait(20), child.stderr.read()) == (0, b"")


@pytest.mark.parametrize(
    "arguments", [["--demo", "-1"], ["--demo", "--json"], ["free", "--demo"], ["report", "--demo"]]
)
def test_printing_never_loads_textual(arguments):
    script = f"import sys; from gputui.cli.main import run; sys.exit(run({arguments}) or 'textual' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], stdout=subprocess.DEVNULL).returncode == 0


@pytest.mark.parametrize(
    ("scenario", "status", "words"),
    [("busy", 0, "No findings"), ("oversized", 0, "underused"), ("narrow", 3, "4 lanes")],
)
def test_check(node, scenario, status, words):
    done = gputui("check", "--for", 2, env=node(scenario).env)
    assert done.returncode == status and words in done.stdout and "MEAN" in done.stdout


def test_check_forgives_a_pause_that_ended(node):
    scenario = Scenario([working_h100(0, utilization=lambda t: 0 if 2 < t < 5 else 90)], [trainer(0)])
    found = json_of("check", "--for", 7, "--patience", 1, "-n", 0.2, env=node(scenario).env)
    assert {f["severity"] for f in found["findings"] if f["kind"] in ("stalled", "idle")} == {"note"}


def test_free_on_a_node(node):
    env = node("light").env
    assert re.fullmatch(r"GPU-5eed0002\S+,GPU-5eed0003\S+\n", gputui("free", 2, env=env).stdout)
    assert gputui("free", env={**env, "CUDA_VISIBLE_DEVICES": "0,3"}).stdout.startswith("GPU-5eed0003")
    done = gputui("free", 3, "--memory", "1 gb", env=env)
    assert (done.returncode, done.stdout) == (3, "") and "found 2" in done.stderr


def test_what_free_offers():
    empty = {"util": 0, "free": True, "memory_used_bytes": 0}
    slices = (
        Instance(0, "MIG-a", None, 1, 0, 5 * GIB, 0, True),
        Instance(1, "MIG-b", None, 2, GIB, 40 * GIB, 1, False),
    )
    node = snapshot(0, [gpu(0), gpu(1, compute_mode="exclusive"), gpu(2, remap_pending=True, **empty), gpu(3, **empty),
                        gpu(4, compute_mode="prohibited", **empty), gpu(6, clock_reasons=("hardware_thermal",), **empty),
                        gpu(5, util=None, mig_mode=True, instances=slices)])  # fmt: skip
    assert offers(node, None, None) == ["GPU-00000003", "MIG-a"]
    assert offers(node, 20 * GIB, None) == ["GPU-00000003", "GPU-00000000", "MIG-b"]
    assert offers(node, GIB, ["MIG-b"]) == ["MIG-b"]
    assert offers(node, None, []) == []


def test_sigterm_loses_nothing_and_secrets_are_not_stored(node, tmp_path):
    with subprocess.Popen(
        [GPUTUI, "record", "-n", "0.1", "--dir", tmp_path / "r", "--shared"], env=node("oversized").env
    ) as child:
        (path,) = eventually(lambda: list(tmp_path.glob("r/*.gz")))
        json_lines("--demo", "--count", 10, "-n", 0.1)  # takes a second
        child.send_signal(signal.SIGTERM)
    data = gzip.decompress(path.read_bytes())
    assert child.returncode == 0 and data.count(b"\n") > 4 and b"hf_do_not" not in data
    assert path.stat().st_mode & 0o777 == 0o644
    assert json.loads(gputui("report", tmp_path / "r", "--json").stdout)["gpus"][0]["utilization_mean_percent"] == 35


def test_bash_completes_commands_and_flags():
    script = f"""eval "$({GPUTUI} completion bash)"; f=$(complete -p gputui | awk '{{print $(NF-1)}}')
    COMP_WORDS=(gputui rep); COMP_CWORD=1; $f; echo ${{COMPREPLY[*]}}
    COMP_WORDS=(gputui report --ev); COMP_CWORD=2; $f; echo ${{COMPREPLY[*]}}"""
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout.split() == [
        "replay",
        "report",
        "--every",
    ]


def test_every_key_of_the_json_and_every_flag_is_documented():
    formats, usage = (DOCS / "formats.md").read_text(), "".join(page.read_text() for page in DOCS.glob("*.md"))
    kinds = (Snapshot, Gpu, Instance, Process, Finding, GpuUse, ProcessUse)
    assert [key for kind in kinds for key in kind.__struct_fields__ if f"`{key}`" not in formats] == []
    flags = {flag for name in [None, *COMMANDS] for flag in re.findall(r"--[a-z-]+", build(name).format_help())}
    assert [flag for flag in flags if flag not in usage] == []
