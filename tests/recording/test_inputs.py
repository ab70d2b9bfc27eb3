import gzip
import json
import os
import resource
import subprocess

import pytest

from gputui.model import codec
from gputui.recording import inputs, overlap
from gputui.recording.format import Header
from gputui.recording.merge import Merger
from gputui.recording.reader import Reader
from gputui.recording.selection import Selection
from tests.commands import GPUTUI, expect, gputui
from tests.standin.terminal import Terminal
from tests.timelines import gpu, open_parts, process, record, save, snapshot


def run_of(folder, job, util, start=0, index=0):
    samples = [snapshot(start + t, [gpu(index, util)], [process(int(job), index, job=job)], interval=5) for t in range(0, 101, 5)]  # fmt: skip
    (path,) = record(folder, samples, Header.new("run", job, f"train {job}"))
    return path


@pytest.fixture
def runs(tmp_path):
    """Two at the same time, and one before them, whose name sorts last."""
    folder = tmp_path / "runs"
    return [run_of(folder, "101", 90, 1000), run_of(folder, "102", 20, 1002, index=1), run_of(folder, "103", 55)]


def listed(found):
    return [(job["job"], job["command"], job["utilization_mean_percent"], job["start"][14:19]) for job in found["jobs"]]


ALL_THREE = [("102", "train 102", 20, "16:42"), ("101", "train 101", 90, "16:40"), ("103", "train 103", 55, "00:00")]
JOINS = {
    "cat": lambda data: data,
    "zcat": gzip.decompress,
    "zcat | gzip": lambda data: gzip.compress(gzip.decompress(data)),
    "no last line ends": lambda data: gzip.decompress(data).replace(b'\n{"format"', b'{"format"'),
}


@pytest.mark.parametrize("join", JOINS)
def test_each_part_of_a_joined_file_is_read_under_its_own_header(report, runs, tmp_path, join):
    joined = tmp_path / "joined"
    joined.write_bytes(JOINS[join](b"".join(path.read_bytes() for path in runs)))
    assert listed(report(joined, "--json")) == ALL_THREE
    for choice in (["--job", "101"], ["--job", "103"], ["--last"], ["--all"]):
        assert report(joined, *choice, "--json") == report(runs[0].parent, *choice, "--json")


def test_a_cut_part_does_not_hide_those_after_it(report, runs, tmp_path):
    joined = tmp_path / "joined"
    joined.write_bytes(runs[0].read_bytes()[:-20] + runs[1].read_bytes() + runs[2].read_bytes())
    assert listed(report(joined, "--json")) == ALL_THREE
    assert "cut short" in report(joined)


def test_a_part_that_cannot_be_told_apart_is_refused(report, runs, tmp_path):
    text = gzip.decompress(runs[1].read_bytes() + runs[2].read_bytes())
    (tmp_path / "mixed").write_bytes(runs[0].read_bytes() + gzip.compress(text))
    assert "goes on with another recording" in report(tmp_path / "mixed", "--job", "102", status=1)


def test_several_paths(report, runs, tmp_path):
    assert listed(report(*runs, "--json")) == ALL_THREE
    assert listed(report(runs[0], runs[0].parent, "--json")) == ALL_THREE
    assert "gputui:" not in report(*runs[0].parent.iterdir())
    assert "no recording at" in report(runs[0], tmp_path / "missing", status=1)


@pytest.mark.parametrize(
    "command", ['cat "$@" | "$0" report - --json', '"$0" report <(zcat "$1") <(cat "$2" "$3") --json']
)
def test_pipes(runs, command):
    done = subprocess.run(["bash", "-c", command, GPUTUI, *runs], capture_output=True, timeout=60)
    assert done.stderr == b""
    assert listed(json.loads(done.stdout)) == ALL_THREE


def test_a_pipe_is_named_in_a_refusal():
    assert "stdin is not a gputui recording" in gputui("report", "-", input="hello\n").stderr


@pytest.mark.parametrize(("source", "words"), [("yes", "not a gputui"), ("yes 1,2", "no header"), ("cat /dev/zero", "not a gputui")])  # fmt: skip
def test_an_endless_pipe_of_something_else_is_refused(source, words):
    command = f'ulimit -f 20000; {source} | "$0" report -'
    done = subprocess.run(["bash", "-c", command, GPUTUI], capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert words in done.stderr


def test_a_copy_has_a_limit(report, runs, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "_MOST_COPIED_BYTES", 1000)
    (tmp_path / "packed").write_bytes(JOINS["zcat | gzip"](b"".join(path.read_bytes() for path in runs)))
    assert "the limit for a temporary copy" in report(tmp_path / "packed", status=1)


def test_pages_for_many_jobs_read_each_sample_once(report, tmp_path, monkeypatch):
    def at(t):
        job = t // 50 + 1
        return snapshot(t, [gpu(0, 10 + job)], [process(job, 0, job=str(job))], interval=5)

    record(tmp_path / "node", map(at, range(0, 1000, 5)))
    samples, read = [], Reader.read
    monkeypatch.setattr(Reader, "read", lambda reader: (samples.append(each) or each for each in read(reader)))
    assert "20 pages" in report(tmp_path / "node", "--html", f"{tmp_path}/pages/")
    assert len(samples) == 200
    for job in ("1", "7", "20"):
        alone = report(tmp_path / "node", "--job", job, "--html", "-")
        listed = (tmp_path / f"pages/job-{job}.html").read_text()
        assert listed.partition("<h1")[2] == alone.partition("<h1")[2] != ""


def test_the_page_of_an_arrays_last_element_holds_no_other(report, tmp_path):
    elements = [process(1, 0, job="8", array_job="7_1", command="alpha.py"), process(2, 1, job="7", array_job="7_2", command="omega.py")]  # fmt: skip
    record(tmp_path / "node", [snapshot(t, [gpu(0), gpu(1)], elements) for t in range(5)])
    report(tmp_path / "node", "--html", f"{tmp_path}/pages/")
    page = (tmp_path / "pages/job-7.html").read_text().partition("<h1")[2]
    assert "omega.py" in page and "alpha.py" not in page


def test_a_replay_of_a_pipe_takes_keys_from_the_terminal(runs):
    with Terminal(
        ["bash", "-c", 'cat "$1" | "$0" replay -', GPUTUI, str(runs[0])], dict(os.environ), 80, 24
    ) as terminal:
        expect(terminal, "REPLAY", "train.py")
        terminal.send("q")
        terminal.wait_for(lambda _: terminal.process.poll() is not None, 20)
        assert terminal.process.wait(20) == 0


@pytest.mark.parametrize(("wrap", "advice"), [(dict, "jq -c . "), (lambda sample: [sample], "jq -c '.[]' ")])
def test_pretty_printed_json_is_explained(report, tmp_path, wrap, advice):
    (tmp_path / "pretty.json").write_text(json.dumps(wrap(json.loads(codec.encode(snapshot(0)))), indent=2))
    message = report(tmp_path / "pretty.json", status=1)
    assert "pretty-printed" in message
    assert advice in message


def test_a_command_that_names_fields_does_not_make_a_recording_a_log(report, tmp_path):
    logger = process(command="nvidia-smi --query-gpu=index, utilization.gpu, 1, 2 | NVIDIA-SMI ")
    path = save(tmp_path / "saved", [snapshot(t, processes=[logger]) for t in range(3)])
    assert report(path, "--query-gpu", "memory.used", "--json")["gpus"][0]["host"] == "gpu01"


@pytest.mark.parametrize("name", ["101", "123_4", "run-3fa9c1"])
def test_a_job_id_in_place_of_a_path(report, name):
    assert f"use --job {name}" in report(name, status=1)


def test_a_job_of_more_files_than_may_be_open(tmp_path):
    for node in range(100):
        samples = [snapshot(t, host=f"gpu{node:03}") for t in range(3)]
        lines = map(codec.encode, [Header.new("run", "7"), *samples])
        (tmp_path / f"{node}.jsonl.gz").write_bytes(b"".join(map(gzip.compress, lines)))
    done = gputui("report", tmp_path, "--json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)))
    assert [use["observed_seconds"] for use in json.loads(done.stdout)["gpus"]] == [2] * 100


def merged(folder):
    return list(Merger(Selection(), print).read(open_parts(folder, print)))


def tasks(folder, count, times, **values):
    folder.mkdir(exist_ok=True)
    for task in range(count):
        header = Header.new("run", "7")
        samples = [snapshot(t + 5 * task / count, [gpu(uuid=f"GPU-{task}", **values)], [process(task + 1)], interval=5) for t in times]  # fmt: skip
        (folder / f"{task}.jsonl").write_bytes(b"".join(map(codec.encode, [header, *samples])))
    return folder


def test_the_work_of_merging_grows_as_the_writers_do(tmp_path, monkeypatch):
    def gpus_handled(writers):
        return sum(len(joined.gpus) for joined in merged(tasks(tmp_path / str(writers), writers, range(0, 50, 5))))

    assert gpus_handled(128) < 5 * gpus_handled(32)
    monkeypatch.setattr(overlap, "_JOINS_IN_AN_INTERVAL", 1000)
    assert gpus_handled(64) > 10 * gpus_handled(16)


def test_each_xid_among_many_writers_comes_through_once(tmp_path):
    joined = merged(tasks(tmp_path, 32, [0], xids=(79,)))
    assert sorted(gpu.uuid for each in joined for gpu in each.gpus if gpu.xids) == sorted(f"GPU-{n}" for n in range(32))


def test_no_task_vanishes_when_it_begins_its_next_file(tmp_path):
    for task in range(2):
        samples = [snapshot(t + 30 * task, [gpu(uuid=f"GPU-{task}")], [process(task + 1)], interval=60) for t in range(0, 4000, 60)]  # fmt: skip
        assert len(record(tmp_path, samples, Header.new("run", "7"))) == 2
    assert {len(joined.processes) for joined in merged(tmp_path)[1:-1]} == {2}


def test_even_a_second_between_two_runs_is_not_observed(report, tmp_path):
    run_of(tmp_path, "7", 90)
    run_of(tmp_path, "7", 90, start=101)
    assert report(tmp_path, "--json")["gpus"][0]["observed_seconds"] == 200
