import random
import re
import time

import pytest
from msgspec.structs import replace

from gputui.base.units import GIB
from gputui.model.ending import Ending
from gputui.output.html.graph import Axis
from tests.output.html import browser, jobs
from tests.output.html.tree import having, parsed, text
from tests.recording import smi
from tests.timelines import START, gpu, process, record, save, snapshot


def levels(path):
    """What a path draws, as (from, to, percent of the height), for each part of it."""
    parts = []
    for part in path.get("d").split("M")[1:]:
        x, y = map(int, re.match(r"(\d+) (\d+)", part).groups())
        parts.append([])
        for way, length in re.findall(r"(h|v|m0 )(-?\d+)", part):
            if way == "h":
                parts[-1].append((x, x + int(length), 100 - y))
                x += int(length)
            else:
                y += int(length)
    return parts


def test_graphs_draw_each_figure_on_its_scale_with_gaps_as_gaps(page, tmp_path):
    def at(t):
        figures = {"util": 80, "memory_used_bytes": 20 * GIB, "power_watts": 420}
        if t > 200:
            figures = {"util": 30, "memory_used_bytes": 40 * GIB, "power_watts": 70}
        held = process(cpu_percent=100, worker_cpu_percent=300, job_cores=16, job_memory_bytes=8 * GIB, job_memory_limit_bytes=64 * GIB)  # fmt: skip
        return snapshot(t, [gpu(0, **figures), gpu(1)], [held, replace(held, gpu=1)], interval=10)  # fmt: skip

    found = page(save(tmp_path / "saved", map(at, [*range(0, 401, 10), *range(900, 1001, 10)])))
    figures = list(found.iter("figure"))
    util, memory, power, *_, cpu, ram = (levels(having(figure, "mean")[0]) for figure in figures)
    assert util == [[(0, 200, 80), (200, 400, 30)], [(900, 1000, 30)]]
    assert memory == [[(0, 200, 25), (200, 400, 50)], [(900, 1000, 50)]]
    assert power == [[(0, 200, 60), (200, 400, 10)], [(900, 1000, 10)]]
    assert (cpu[0], ram[0]) == ([(0, 400, 25)], [(0, 400, 12)])
    assert [text(figure[0]) for figure in figures[:3] + figures[-2:]] == [
        "Utilization mean 50%, peak 80%",
        "Memory peak 40.0G of 80.0G",
        "Power mean 210W, peak 420W of 700W",
        "CPU cores mean 4, peak 4 of 16",
        "RAM peak 8.0G of 64.0G",
    ]


def test_bursts_draw_a_low_mean_inside_a_full_range(page, tmp_path):
    found = page(save(tmp_path / "saved", [snapshot(t, [gpu(util=100 * (t % 5 == 2))]) for t in range(2501)]))
    graph = having(found, "utilization")[0]
    assert text(having(found, "tiles")[0][1]) == "mean utilization20%"
    assert {level for _, _, level in levels(having(graph, "mean")[0])[0][1:-1]} <= set(range(10, 35))
    assert {level for _, _, level in levels(having(graph, "range")[0])[0]} == {0, 100}


def test_the_headline_does_not_flatter_a_starved_job(page, tmp_path):
    found = page(save(tmp_path / "saved", [snapshot(t, [gpu(util=20)], interval=10) for t in range(0, 900, 10)]))
    assert text(having(found, "headline")[0]).endswith("but mean utilization was only 20%")


@pytest.mark.parametrize(
    ("zone", "start", "seconds", "labels"),
    [
        ("UTC", 7, 60, "00:00:10 00:00:20 00:00:30 00:00:40 00:00:50 00:01:00"),
        ("IST-5:30", 0, 6 * 3600, "06:00 07:00 08:00 09:00 10:00 11:00"),
        ("CET-1CEST,M3.5.0,M10.5.0/3", 57 * 86400 - 7200, 5 * 3600, "23:00 Mar 29 01:00 03:00 04:00 05:00"),
        ("UTC", 3600, 20 * 86400, "Feb 3 Feb 6 Feb 9 Feb 12 Feb 15 Feb 18"),
    ],
)
def test_the_axis_is_in_local_time(monkeypatch, zone, start, seconds, labels):
    monkeypatch.setenv("TZ", zone)
    time.tzset()
    assert " ".join(tick.label for tick in Axis(START + start, START + start + seconds, 500).ticks) == labels


def test_a_finding_is_shaded_where_and_when_it_held(page, tmp_path):
    def at(t):
        util = 90 * (t <= 1500)
        stuck = process(1, 0, utilization_percent=util, cpu_percent=util)
        return snapshot(t, [gpu(0, util, power_watts=110 + 5 * util), gpu(1)], [stuck, process(2, 1, job="8")], interval=10)  # fmt: skip

    found = page(save(tmp_path / "saved", map(at, range(0, 2001, 10))), "--all")
    stalled, healthy = (found.find(f".//*[@id='gpu-{n}']") for n in range(2))
    shade = having(stalled, "shade")[0]
    left, right = map(int, re.match(r"M(\d+) 0H(\d+)", shade.get("d")).groups())
    assert (left, right) == (pytest.approx(750, abs=5), 1000)
    assert text(shade).startswith("stalled: ")
    assert having(healthy, "shade") == []


def test_it_opens_with_the_verdict_of_the_report(report, page, tmp_path):
    run = jobs.training(
        tmp_path / "run", interval=30, ending=Ending(1, None, "gpu_memory", "<b>no room", 2, "/job.out")
    )
    found, data = page(run), report(run, "--json")
    assert list(map(text, found.iter("h2"))) == ["Findings", "Next time", "GPUs", "CPU and RAM", "Processes"]
    seconds = {kind: data["per_job"][0][f"{kind}_seconds"] for kind in ("working", "waiting", "idle", "starting")}
    shares = {kind: 100 * part / sum(seconds.values()) for kind, part in seconds.items() if part}
    bar = {part.get("class"): float(part.get("style").split()[1]) for part in having(found, "spent")[0]}
    assert bar == pytest.approx(shares, abs=0.01)
    assert bar["waiting"] == pytest.approx(32, abs=2)
    assert text(having(found, "headline")[0]) == f"Working for {shares['working']:.0f}% of the time"
    assert "ran out of GPU memory" in text(having(found, "ending")[0])
    assert {"First error, on rank 2: <b>no room", "Log: /job.out"} <= set(map(text, found.iter("p")))
    assert data["findings"][0]["message"] in text(having(found, "finding")[0])
    assert [text(mark) for mark in having(found, "odd")] == ["the others wait for it"]
    assert [len(having(found.find(f".//*[@id='gpu-{n}']"), "spinning")) for n in range(4)] == [0, 1, 1, 1]


@pytest.fixture(scope="module")
def large_job(tmp_path_factory):
    return jobs.training(tmp_path_factory.mktemp("large"), hosts=8, gpu_count=8, seconds=1800, interval=60, slow=(5, 3))


def test_of_64_gpus_the_odd_one_comes_first_and_the_rest_are_folded(page, large_job):
    section = having(page(large_job), "many")[0]
    overview, odd, usual = section.findall("article")
    assert text(odd[0]).startswith("gpu06 GPU 3 ")
    assert text(usual[0]) == "gpu01 GPU 0 NVIDIA H100"
    assert [text(link) for link in overview.iter("a")][:2] == ["▸ gpu06 GPU 3", "gpu01 GPU 0"]
    assert len(section.findall("details/article")) == 62


def test_eight_gpus_of_pure_noise_stay_under_a_megabyte(report, tmp_path):
    noise = random.Random(1).randint
    samples = []
    for t in range(0, 86400, 80):
        gpus = [
            gpu(i, noise(0, 100), power_watts=noise(60, 700), memory_used_bytes=noise(1, 80) * GIB) for i in range(8)
        ]
        samples.append(snapshot(t, gpus, interval=80))
    report(save(tmp_path / "saved", samples), "--html", tmp_path / "day.html")
    assert (tmp_path / "day.html").stat().st_size < 1e6


def test_a_log_shows_only_the_figures_that_it_has(page, tmp_path):
    rows = (f"{row.stamp}, {row.util} %, 1500 MiB" for row in smi.readings(1))
    (tmp_path / "gpu.csv").write_text(smi.text_of("timestamp, utilization.gpu [%], memory.used [MiB]", *rows))
    found = page(tmp_path / "gpu.csv")
    assert [text(figure[0][0]) for figure in found.iter("figure")] == ["Utilization", "Memory"]
    assert levels(having(having(found, "memory")[0], "mean")[0]) == [[(0, 1000, 73)]]  # of a round 2 GiB
    assert "Processes" not in map(text, found.iter("h2"))


def test_a_single_sample_makes_a_page(page, tmp_path):
    found = page(save(tmp_path / "saved", [snapshot(0)]))
    assert levels(having(having(found, "utilization")[0], "mean")[0]) == [[(0, 2, 90)]]


def test_a_folder_gets_an_index_and_a_page_for_each_job(report, two_jobs):
    site = two_jobs / "new" / "site"
    for _ in range(2):
        assert "2 pages" in report(two_jobs, "--html", site)
    links = {text(link): link.get("href") for link in parsed(site / "index.html").iter("a")}
    assert {job: text(parsed(site / name).find(".//h1")) for job, name in links.items()} == {"8": "Job 8", "7": "Job 7"}
    assert parsed(site / links["7"]).find(".//nav/a").get("href") == "index.html"
    assert "a file holds one" in report(two_jobs, "--html", two_jobs / "one.html", status=2)


def test_nothing_but_a_page_is_written_over(report, tmp_path):
    record(tmp_path / "recordings", [snapshot(0)])
    for name, target in [("gpu.csv", tmp_path / "gpu.csv"), ("index.html", tmp_path)]:
        (tmp_path / name).write_text("mine")
        assert "not one of gputui's pages" in report("--html", target, status=2)
        assert (tmp_path / name).read_text() == "mine"
    assert "cannot write" in report("--html", tmp_path / "gpu.csv" / "page.html", status=1)
    assert report("--html", "-").startswith("<!doctype html>")


def test_outside_text_stays_text_and_names_no_file(report, tmp_path):
    site = tmp_path / "site"
    report(jobs.hostile(tmp_path / "runs"), "--html", site)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["runs", "site"]
    assert len(list(site.iterdir())) == 4
    for path in site.iterdir():
        found = parsed(path)
        assert jobs.HOSTILE in text(found.find("body"))
        assert not {"script", "img", "link"} & {element.tag for element in found.iter()}
        assert not {"src", "onerror"} & {name for element in found.iter() for name in element.attrib}


MEASURE = """page => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    narrowest: Math.min(9999, ...[...page.querySelectorAll("section > article .graph")].map(graph => graph.clientWidth)),
    foreign: page.querySelectorAll("script, img").length,
    paper: page.defaultView.getComputedStyle(page.body).backgroundColor,
    ink: page.defaultView.getComputedStyle(page.body).color,
})"""


def lightness(colour):
    return sum(map(int, re.findall(r"\d+", colour))) / 765


@pytest.mark.skipif(not browser.CHROMIUM, reason="needs chromium")
def test_pages_fit_a_phone_and_a_desktop_in_a_browser(report, tmp_path, large_job):
    site = tmp_path / "site"
    report(jobs.hostile(tmp_path / "runs"), "--html", site)
    report(large_job, "--html", site / "large.html")
    frames = [(path, *screen) for path in sorted(site.iterdir()) for screen in [(360, "dark"), (1000, "light")]]
    results = browser.measured(tmp_path, frames, MEASURE)
    assert [(each["overflow"], each["foreign"]) for each in results] == [(0, 0)] * 10
    assert 180 < min(each["narrowest"] for each in results) < 360
    dark, light = (lightness(each["paper"]) - lightness(each["ink"]) for each in results[:2])
    assert (dark, light) == pytest.approx((-0.85, 0.85), abs=0.15)
