import csv
import io

import pytest
from msgspec.structs import replace

from gputui.base.units import GIB
from gputui.model.ending import HOST_MEMORY, TIME_LIMIT, Ending
from gputui.recording import reader
from gputui.report.array import Element, array_report
from tests.output.html import jobs
from tests.output.html.tree import having, parsed, text
from tests.report.runs import BUG, FINISHED, OUT_OF_MEMORY, element, run, samples
from tests.timelines import gpu, record, snapshot

OUTCOME = "35 finished, 2 ran out of GPU memory: 3_7 and 3_23, 3 failed with KeyError."


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    failures = {7: OUT_OF_MEMORY, 23: OUT_OF_MEMORY, 2: BUG, 11: BUG, 30: BUG}
    for index in range(40):
        odd = {12: {"seconds": 3000}, 20: {"ram_gib": 20}}.get(index, {})
        element(folder, index, failures.get(index, FINISHED), **odd)
    return folder


def test_it_opens_with_the_outcome_and_puts_the_odd_ones_first(report, sweep, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    out = report(sweep, "--job", 3)
    lines = out.splitlines()
    assert lines[0].startswith(" Array 3, 40 elements")
    assert lines[1] == f" {OUTCOME}"
    assert lines[4].split() == ["X", "3_7", "GPU", "memory", "10m", "90", "20.0G", "train.py", "…", "--lr", "8e-5"]
    order = [line[3:].split()[0] for line in lines[4:44]]
    assert order[:9] == ["3_7", "3_23", "3_2", "3_11", "3_30", "3_12", "3_20", "3_0", "3_1"]
    assert len(set(order)) == 40
    assert "3_12: took 50m, against 10m for most" in out
    assert (
        "3 failed with KeyError: 3_2, 3_11 and 3_30\n   3_2: KeyError: 'warmup'\n   Log: /home/games/slurm.out" in out
    )
    assert "No findings" not in out
    assert max(map(len, lines)) <= 80


def test_one_request_fits_the_longest_and_the_largest(report, sweep):
    requests = [report(sweep, "--job", job, "--json")["request"] for job in ("3_12", "3_20", "3")]
    assert requests == [
        "--gpus=1 --cpus-per-task=5 --mem=12G --time=01:00:00",
        "--gpus=1 --cpus-per-task=5 --mem=24G --time=00:15:00",
        "--gpus=1 --cpus-per-task=5 --mem=24G --time=01:00:00",
    ]


def test_an_element_that_ran_out_raises_the_request(report, tmp_path):
    for index, ending in enumerate([FINISHED, Ending(signal=9, cause=HOST_MEMORY), Ending(cause=TIME_LIMIT)]):
        element(tmp_path, index, ending)
    found = report(tmp_path, "--job", 3, "--json")
    assert found["request"] == "--gpus=1 --cpus-per-task=16 --mem=200G --time=2-00:00:00"


def test_json_and_csv_keep_a_reports_keys_and_give_each_gpu_its_job(report, sweep):
    one, array = (report(sweep, "--job", job, "--json") for job in ("3_7", "3"))
    assert list(array) == [*one, "outcomes", "elements", "unrecorded_count"]
    assert (array["job"], array["ending"], len(array["per_job"]), len(array["processes"])) == ("3", None, 40, 40)
    assert array["gpus"][7] == {**one["gpus"][0], "job": "3_7"}
    assert array["outcomes"][1] == {"phrase": "ran out of GPU memory", "failed": True, "jobs": ["3_7", "3_23"]}
    assert array["elements"][0]["command"].endswith("--epochs 90 --lr 8e-5")
    alone, together = (list(csv.reader(io.StringIO(report(sweep, "--job", job, "--csv")))) for job in ("3_7", "3"))
    assert [together[0], together[8]] == [[*alone[0], "job"], [*alone[1], "3_7"]]


@pytest.mark.parametrize("choice", [["--job", "3_39"], ["--last"]])
def test_the_element_with_the_arrays_own_number_is_reported_alone(report, sweep, choice):
    found = report(sweep, *choice, "--json")
    assert (found["job"], len(found["per_job"]), found["ending"]["exit_status"]) == ("3_39", 1, 0)
    assert report(sweep, *choice).startswith(" Job 3_39 on gpu01")


def test_the_page_opens_with_the_outcome_and_a_folder_links_to_each_element(report, sweep, tmp_path):
    report(sweep, "--job", 3, "--html", tmp_path / "array.html")
    page = parsed(tmp_path / "array.html")
    assert text(having(page, "headline")[0]) == OUTCOME
    assert [text(cell) for cell in next(page.iter("tbody"))[0]][:2] == ["3_7", "GPU memory"]
    assert "No findings" not in text(page)
    report(sweep, "--job", "3_7,3_39", "--html", tmp_path)
    links = {text(link): link.get("href") for link in parsed(tmp_path / "index.html").iter("a")}
    pages = {job: parsed(tmp_path / name) for job, name in links.items()}
    assert {job: text(next(each.iter("h1"))) for job, each in pages.items()} == {"3_7": "Job 3_7", "3_39": "Job 3_39"}
    assert "No findings" not in text(pages["3_7"])


def test_outside_text_stays_text_on_the_page(report, tmp_path):
    for index in range(2):
        element(tmp_path, index, Ending(1, error=jobs.HOSTILE), command=f"python a.py {jobs.HOSTILE} {index}")
    report(tmp_path, "--job", 3, "--html", tmp_path / "page.html")
    page = parsed(tmp_path / "page.html")
    assert jobs.HOSTILE in text(page)
    assert not {"script", "img"} & {each.tag for each in page.iter()}


def test_only_an_array_that_all_finished_is_called_clear(report, tmp_path):
    for index in range(3):
        element(tmp_path, index)
    assert "No findings." in report(tmp_path, "--job", 3)
    element(tmp_path, 3, ending=None)
    out = report(tmp_path, "--job", 3)
    assert "3 finished, 1 had no ending recorded." in out
    assert "3_3: no ending: it is still running or was killed" in out
    assert "No findings" not in out


def test_an_element_with_no_ending_is_not_odd_while_most_have_none(report, tmp_path):
    for index in range(4):
        element(tmp_path, index, ending=None if index else FINISHED)
    out = report(tmp_path, "--job", 3)
    assert "1 finished, 3 had no ending recorded." in out
    assert "no ending: it is still running" not in out


def test_an_element_that_finished_far_too_soon_is_odd(report, tmp_path):
    for index in range(6):
        element(tmp_path, index, seconds=60 if index == 4 else 600)
    assert "3_4: took 1m, against 10m for most" in report(tmp_path, "--job", 3)


def test_elements_need_not_be_recorded():
    elements = [Element(job=f"3_{n}", state="pending", is_recorded=False) for n in (10, 9)]
    elements += [Element(job=f"3_{n}", ending=Ending(cause=TIME_LIMIT), is_recorded=False) for n in range(3)]
    array = array_report("3", elements, size=7)
    assert array.outcome_in_words() == "3 reached their time limit, 2 are pending, 2 left no recording"
    assert [each.job for each in array.elements] == ["3_0", "3_1", "3_2", "3_9", "3_10"]


@pytest.fixture
def node(tmp_path):
    """Two jobs of one user, one after the other on one GPU."""
    record(tmp_path, [*samples("1", util=20, gib=10), *samples("2", start=620, util=80, gib=30)])
    return tmp_path


@pytest.mark.parametrize("choice", [["--job", "1,2"], ["--user", "games", "--every", "1h"]])
def test_jobs_on_one_gpu_are_merged_only_by_all(report, node, choice):
    def figures(*flags):
        found = report(node, *choice, *flags, "--json")
        uses = found["intervals"] or found["gpus"]
        return [(use.get("job"), round(use["utilization_mean_percent"], -1), use["memory_peak_bytes"]) for use in uses]

    assert figures() == [("1", 20, 10 * GIB), ("2", 80, 30 * GIB)]
    assert figures("--all") == [(None, 50, 30 * GIB)]


def test_intervals_of_several_runs_are_printed_run_by_run(report, tmp_path):
    for index in range(2):
        element(tmp_path, index)
    titles = [line for line in report(tmp_path, "--every", "1d").splitlines() if " on gpu01" in line]
    assert titles == [" Job 3_0 on gpu01", " Job 3_1 on gpu01"]


def test_a_nodes_recording_is_read_once_however_many_elements_it_holds(report, tmp_path, monkeypatch):
    each = [samples(str(4 + n), 40, start=60 * n, array_job=f"3_{n}") for n in range(30)]
    (_,) = record(tmp_path, [sample for own in each for sample in own])
    readings, read = [], reader.Reader.read
    monkeypatch.setattr(reader.Reader, "read", lambda self: readings.append(self) or read(self))
    assert len(report(tmp_path, "--job", 3, "--json")["elements"]) == 30
    assert len(readings) == 1


def test_all_merges_the_jobs_and_still_tells_of_their_failures(report, tmp_path):
    for index, ending in enumerate([FINISHED, OUT_OF_MEMORY, BUG]):
        element(tmp_path, index, ending)
    report(tmp_path, "--all", "--html", tmp_path / "page.html")
    for words in (report(tmp_path, "--all"), text(parsed(tmp_path / "page.html"))):
        assert "2 jobs failed: 3_1 (GPU memory) and 3_2 (exit 1)." in words
        assert "No findings" not in words


def test_a_named_job_that_is_missing_is_not_passed_over(report, node):
    assert "nothing is recorded of 9 in" in report(node, "--job", "1,9")
    assert "nothing is recorded" not in report(node, "--job", "1,2")


def test_an_element_that_died_before_it_used_its_gpu_is_counted(report, tmp_path):
    element(tmp_path, 0)
    given = [snapshot(9000 + now, [gpu(allocated_to="5")], []) for now in range(3)]
    run(tmp_path, "5", given, BUG, array_job="3_1", array_size=4)
    run(tmp_path, "6", [snapshot(9100, [], [])], BUG, array_job="3_2", array_size=4)
    assert "1 finished, 2 failed with KeyError: 3_1 and 3_2, 1 left no recording." in report(tmp_path, "--job", 3)
    first = report(tmp_path, "--job", 3, "--json")["elements"][0]
    assert (first["job"], first["utilization_mean_percent"], first["gpu_memory_peak_bytes"]) == ("3_1", None, None)
    own = report(tmp_path, "--job", "3_1")
    assert own.startswith(" Job 3_1 on gpu01")
    assert "Job 5" not in own


def test_programs_that_followed_each_other_on_a_shared_gpu_do_not_add_up(report, tmp_path):
    for start in (0, 1000):
        shared = [
            replace(each, gpus=(gpu(process_count=2),)) for each in samples("4", start=start, gib=2, array_job="3_0")
        ]
        run(tmp_path, "4", shared)
    assert report(tmp_path, "--job", 3, "--json")["elements"][0]["gpu_memory_peak_bytes"] == 2 * GIB
