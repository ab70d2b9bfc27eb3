"""The figures and the order of a page, where its GPUs, jobs and processes all differ."""

from gputui.base.units import GIB
from gputui.recording.format import Header
from tests.findings.stories import samples
from tests.findings.test_pipes import pipes
from tests.findings.test_slices import part, split
from tests.output.html.tree import having, parsed, text
from tests.timelines import gpu, process, record, save, snapshot


def unlike_jobs(folder):
    """An hour of three jobs. Job 8 has two GPUs, job 7 makes light use of one, and job 9 comes late and stalls."""

    def at(t):
        gpus = [
            gpu(0, 10, power_watts=200, memory_used_bytes=5 * GIB),
            gpu(1, 90, power_watts=600, memory_used_bytes=50 * GIB),
            gpu(2, 90, power_watts=640, memory_used_bytes=70 * GIB),
            gpu(3, 90 * (1800 < t <= 2700), power_watts=100, memory_used_bytes=30 * GIB * (t >= 1800)),
        ]
        processes = []
        for each, job in zip(gpus, "7889"):
            if job != "9" or t >= 1800:
                figures = {"gpu_memory_bytes": each.memory_used_bytes, "utilization_percent": each.utilization_percent}
                processes.append(process(100 + each.index, each.index, job=job, host_memory_bytes=3 * GIB, **figures))
        return snapshot(t, gpus, processes, interval=30)

    return save(folder / "saved", map(at, range(0, 3601, 30)))


def test_the_key_figures_are_of_all_gpus(page, tmp_path):
    tiles = having(page(unlike_jobs(tmp_path), "--all"), "tiles")[0]
    assert {text(name): text(value) for name, value in tiles} == {
        "observed": "1h",
        "mean utilization": "53%",
        "peak GPU memory": "70.0/80.0G",
        "GPU energy": "1.54 kWh",
    }


def test_the_largest_and_the_gravest_come_first(page, tmp_path):
    found = page(unlike_jobs(tmp_path), "--all")
    assert [text(job[0]).split()[1] for job in having(found, "job")] == ["8", "7", "9"]
    assert [text(row[0]) for row in found.iter("tr")] == ["PID", "102", "101", "103", "100"]
    severities = [text(having(card, "badge")[0]) for card in having(found, "finding")]
    assert (severities[0], severities[-1]) == ("warning", "note")


def test_ram_is_that_of_the_processes_where_no_job_tells_its_own(page, tmp_path):
    *_, ram = page(unlike_jobs(tmp_path), "--all").iter("figure")
    assert text(ram[0]) == "RAM peak 12.0G"


def test_a_gpu_that_does_more_than_the_others_is_the_odd_one(page, tmp_path):
    gpus = [gpu(index, util) for index, util in enumerate([60, 62, 95, 58, 61])]
    found = page(save(tmp_path / "saved", [snapshot(t, gpus) for t in range(5)]))
    assert list(map(text, having(found, "odd"))) == ["mean utilization 95%, where most have 61%"]


def test_a_gpu_that_was_seen_for_less_time_weighs_less_in_the_mean(page, tmp_path):
    samples = [snapshot(t, [gpu(0, 80)], host="a") for t in range(31)]
    samples += [snapshot(t, [gpu(0, 40)], host="b") for t in range(20, 31)]
    tiles = having(page(save(tmp_path / "saved", sorted(samples, key=lambda sample: sample.time))), "tiles")[0]
    assert [text(value) for _, value in tiles[:2]] == ["30s", "70%"]


def test_the_index_shows_a_jobs_findings_at_their_gravest(report, tmp_path):
    gpus = [gpu(0, remap_pending=True), gpu(1, remap_failed=True)]
    record(tmp_path, [snapshot(t, gpus) for t in range(3)], Header.new("run", "7"))
    record(tmp_path, [snapshot(t, processes=[process(job="8")]) for t in range(9, 12)], Header.new("run", "8"))
    report(tmp_path, "--html", tmp_path / "site")
    badges = having(parsed(tmp_path / "site" / "index.html"), "badge")
    assert [(text(badge), badge.get("title")) for badge in badges] == [("hardware", "critical")]


def captions(card):
    return [text(figure[0][0]) for figure in card.iter("figure")]


def test_only_the_busiest_pipes_have_graphs(page, tmp_path):
    cards = [pipes(0, tensor=61, dram=30, fp32=12, pcie=11), pipes(1, dram=4, fp32=3, fp64=70)]
    found = page(save(tmp_path / "saved", [snapshot(t, cards) for t in range(5)]))
    first, second = (card for card in found.iter("article") if card.get("id"))
    assert captions(first)[3:] == ["SM activity", "Tensor cores", "Memory bandwidth"]
    assert captions(second)[3:] == ["SM activity", "Memory traffic", "FP64 pipe"]


def test_a_slice_has_graphs_and_its_job_a_limit(page, tmp_path):
    found = page(save(tmp_path / "saved", samples(lambda t: split(part(1, tensor=0, fp32=66)))))
    (card,) = (card for card in found.iter("article") if card.get("id") == "gpu-0-1")
    assert text(card[0]) == "GPU 0:1 NVIDIA H100 MIG 2g.20gb"
    assert captions(card) == ["Utilization", "Memory", "SM activity", "Memory bandwidth", "FP32 pipe"]
    assert "Limited by FP32 arithmetic: 66% in use" in text(having(found, "job")[0])
    tiles = {text(name): text(value) for name, value in having(found, "tiles")[0]}
    assert (tiles["mean utilization"], tiles["peak GPU memory"]) == ("95%", "6.0/20.0G")
