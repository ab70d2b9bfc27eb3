import csv
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gputui.cli.main import run
from gputui.cli.parser import COMMANDS, build, load
from gputui.model.finding import Finding
from gputui.model.gpu import Gpu, Instance
from gputui.model.job import Job
from gputui.model.listed_job import ListedJob
from gputui.model.process import Process
from gputui.model.progress import Progress
from gputui.model.snapshot import Snapshot
from gputui.report.figures import GpuSummary, JobSummary, ProcessSummary
from tests.commands import GPUTUI, gputui, json_of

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


@pytest.mark.parametrize("words", ["report", "report --html", "run -- python"])
def test_bash_still_completes_file_names(words, tmp_path):
    (tmp_path / "train.py").touch()
    script = f"""eval "$({GPUTUI} completion bash)"; f=$(complete -p gputui | awk '{{print $(NF-1)}}')
    COMP_WORDS=(gputui {words} tra); COMP_CWORD={len(words.split()) + 1}; $f; echo ${{COMPREPLY[*]}}"""
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True, cwd=tmp_path).stdout == "train.py\n"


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
    formats = (DOCS / "formats.md").read_text()
    usage = "".join(page.read_text() for page in DOCS.glob("*.md"))
    kinds = (Snapshot, Gpu, Instance, Process, Progress, Job, Finding, JobSummary, GpuSummary, ProcessSummary)
    kinds += (ListedJob,)
    assert [key for kind in kinds for key in kind.__struct_fields__ if f"`{key}`" not in formats] == []
    flags = {flag for name in [None, *COMMANDS] for flag in re.findall(r"--[a-z-]+", build(name).format_help())}
    assert [flag for flag in flags if flag not in usage] == []


@pytest.mark.parametrize("name", [None, *COMMANDS])
def test_the_typed_options_are_exactly_those_of_the_parser(name):
    typed = {field for group in load(name).Options.__mro__ for field in getattr(group, "__annotations__", {})}
    parsed = {action.dest for action in build(name)._actions} - {"help", "version"}
    assert typed == parsed
