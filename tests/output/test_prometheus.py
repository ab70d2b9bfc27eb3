"""--prometheus and record --textfile, also as Prometheus's own programs see them."""

import re
import shutil
import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gputui.base.clock import Instant
from gputui.base.units import GIB
from gputui.model import metrics
from gputui.model.finding import Finding, Place
from gputui.model.query import Query
from gputui.output import prometheus as families
from gputui.output.prometheus import Textfile, exposition
from tests.commands import GPUTUI, eventually, gputui
from tests.standin.node import Scenario
from tests.standin.scenarios import trainer, working_h100
from tests.timelines import gpu, process, snapshot

MANUAL = (Path(__file__).parents[2] / "docs/prometheus.md").read_text()
EXPORTER = shutil.which("prometheus-node-exporter") or shutil.which("node_exporter")
needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")


def samples(text, name):
    found = []
    for family in text_string_to_metric_families(text):
        found += [sample for sample in family.samples if sample.name == name]
    return found


def values(text, name, label):
    return {sample.labels.get(label): sample.value for sample in samples(text, f"gputui_{name}")}


def exported(*snapshots):
    return exposition(snapshots).decode()


def stalled(**fields):
    return Finding("stalled", "warning", (0, 1), (100, 101), Instant(0), "", "", "gpu01", **fields)


def promtool(*arguments, **options):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True, timeout=60, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_unknown_values_are_left_out():
    unread = gpu(1).unread("fell off the bus", None)
    text = exported(
        snapshot(0, [gpu(0, 0, process_count=1), unread], [process(gpu_memory_bytes=None)]),
        snapshot(0, [unread], host="gpu02", error="not responding"),
    )
    assert values(text, "gpu_utilization_ratio", "index") == {"0": 0}
    assert values(text, "gpu_free", "index") == {"0": 0}
    assert values(text, "gpu_up", "index") == {"0": 1, "1": 0}
    assert values(text, "job_gpu_memory_bytes", "jobid") == {}
    assert [line for line in text.splitlines() if "gpu02" in line] == ['gputui_up{host="gpu02"} 0.0']


def test_a_jobs_figures():
    gpus = [
        gpu(0, 80, process_count=1),
        gpu(1, 90, process_count=2),
        gpu(2, 0, process_count=0, allocated_to="7"),
    ]
    on_two_gpus = {"cpu_percent": 250, "host_memory_bytes": 3 * GIB, "utilization_percent": 25}
    processes = [
        process(100, 0, gpu_memory_bytes=10 * GIB, **on_two_gpus),
        process(100, 1, gpu_memory_bytes=4 * GIB, **on_two_gpus),
        process(200, 1, job=None, user="mail", utilization_percent=65),
    ]
    text = exported(snapshot(0, gpus, processes))
    assert values(text, "job_gpus", "jobid") == {"7": 3, None: 1}
    assert values(text, "job_processes", "user") == {"games": 1, "mail": 1}
    assert values(text, "job_gpu_utilization_ratio", "user") == {"games": 0.35, "mail": 0.65}
    assert values(text, "job_gpu_memory_bytes", "user")["games"] == 14 * GIB
    assert values(text, "job_cpu_cores", "user")["games"] == 2.5
    assert values(text, "job_host_memory_bytes", "user") == {"games": 3 * GIB}


def test_a_desktop_is_no_job_and_no_part_of_its_users():
    desktop = {"job": None, "type": "G", "command": "Xorg", "gpu_memory_bytes": GIB // 4}
    processes = [process(1, 0, job=None), process(2, 1, **desktop), process(3, 1, user="gdm", **desktop)]
    text = exported(snapshot(0, [gpu(0, 90, process_count=1), gpu(1, 0, process_count=2)], processes))
    assert values(text, "job_gpus", "user") == {"games": 1}
    assert values(text, "job_gpu_utilization_ratio", "user") == {"games": 0.9}


def test_a_finding_names_its_own_job_on_each_host():
    finding = stalled(other_hosts=(Place("gpu02", (1,), (101,)),))
    processes = [process(100, 0), process(101, 1), process(555, 1, job="8", user="mail")]
    hosts = [snapshot(0, [gpu(0), gpu(1)], processes, host, findings=(finding,)) for host in ("gpu01", "gpu02")]
    labels = [sample.labels for sample in samples(exported(*hosts), "gputui_finding")]
    places = [(each["host"], each["index"], each["jobid"], each["user"]) for each in labels]
    assert places == [("gpu01", "0", "7", "games"), ("gpu01", "1", "7", "games"), ("gpu02", "1", "7", "games")]


def test_each_slice_has_series_of_its_own(node):
    text = gputui("--prometheus", env=node("sliced").env).stdout
    assert values(text, "slice_fp32_activity_ratio", "slice") == {"0": 0.67, "1": 0.02, "2": 0, "3": 0}
    assert values(text, "slice_utilization_ratio", "profile")["2g.20gb"] == 0.96
    assert values(text, "job_gpu_utilization_ratio", "jobid")["77"] == 0.96
    assert values(text, "gpu_utilization_ratio", "index") == {}


def test_the_manual_lists_each_metric_and_no_other():
    declared = {f"gpu_{metric.exported}" for metric in metrics.OF_GPUS}
    declared |= {f"slice_{metric.exported}" for metric in metrics.OF_SLICES}
    declared |= {f"job_{metric.exported}" for metric in (*metrics.OF_JOBS, *metrics.OF_PROGRESS)}
    declared |= {value.name for value in vars(families).values() if isinstance(value, families.Family)}
    assert set(re.findall(r"gputui_(\w+)", MANUAL)) == declared


@needs_promtool
def test_promtool_accepts_the_metrics_whatever_the_names_hold(node):
    odd = 'a"b\\c{d},é'
    text = exported(snapshot(0, [gpu(name=odd, stale_seconds=3, fan_percent=40)], [process(user=odd)]))
    assert list(values(text, "job_gpus", "user")) == [odd]
    promtool("check", "metrics", input=text)
    printed = gputui("--prometheus", env=node("busy").env).stdout
    assert len(values(printed, "gpu_utilization_ratio", "uuid")) == 8
    promtool("check", "metrics", input=printed)


@needs_promtool
def test_the_manuals_rule_and_query_work_on_what_is_exported(tmp_path):
    (tmp_path / "rules.yml").write_text(re.search("```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])
    query = re.search("```promql\n(.*)", MANUAL)[1]
    series = ""
    for line in exported(snapshot(0, [gpu(0), gpu(1)], findings=(stalled(),))).splitlines():
        if not line.startswith("#"):
            name, _, value = line.rpartition(" ")
            series += f"      - {{series: '{name}', values: '{float(value):.0f}+0x20'}}\n"
    (tmp_path / "test.yml").write_text(f"""
rule_files: [rules.yml]
tests:
  - interval: 1m
    input_series:
{series}
    alert_rule_test:
      - {{eval_time: 5m, alertname: GpuJobStalled}}
      - eval_time: 11m
        alertname: GpuJobStalled
        exp_alerts:
          - exp_labels: {{jobid: '7', user: games, severity: warning}}
            exp_annotations: {{summary: Job 7 of games is stalled on 2 GPUs}}
    promql_expr_test:
      - expr: {query}
        eval_time: 1m
        exp_samples: [{{labels: '{{jobid="7",user="games"}}', value: 1200}}]
""")
    promtool("check", "rules", "rules.yml", cwd=tmp_path)
    promtool("test", "rules", "test.yml", cwd=tmp_path)


@contextmanager
def node_exporter(folder):
    """Gives a function that scrapes it."""
    log = folder / "log"
    command = [EXPORTER, "--web.listen-address=127.0.0.1:0", "--collector.disable-defaults", "--collector.textfile"]
    command.append(f"--collector.textfile.directory={folder}")
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as exporter:
        try:
            address = eventually(lambda: re.search(r"127\.0\.0\.1:[1-9]\d*\s", log.read_text()), 60)[0].strip()
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            yield lambda: direct.open(f"http://{address}/metrics", timeout=60).read().decode()
        finally:
            exporter.terminate()


@pytest.mark.skipif(not EXPORTER, reason="needs node_exporter")
def test_node_exporter_serves_the_file_while_record_runs(node, tmp_path):
    env = node(Scenario([working_h100(0, utilization=73)], [trainer(0)])).env
    path = tmp_path / "gputui.prom"
    command = [GPUTUI, "record", "--textfile", path, "-n", "0.2"]
    with node_exporter(tmp_path) as scrape, subprocess.Popen(command, env=env, umask=0o077) as recorder:
        try:
            first = eventually(lambda: values(scrape(), "sample_timestamp_seconds", "host"), 60)
            eventually(lambda: values(scrape(), "sample_timestamp_seconds", "host") != first, 60)
            text, mode = scrape(), path.stat().st_mode
        finally:
            recorder.terminate()
        assert recorder.wait(60) == 0
        assert "gputui_up" not in scrape()
    assert values(text, "job_gpu_utilization_ratio", "jobid") == {"8054170": 0.73}
    assert [sample.value for sample in samples(text, "node_textfile_scrape_error")] == [0]
    assert (mode & 0o777, list(tmp_path.glob("*prom*"))) == (0o644, [])


def test_the_file_is_written_once_a_round_even_if_a_host_is_missing(tmp_path):
    path = tmp_path / "gputui.prom"
    textfile = Textfile(str(path), Query(), 2, pytest.fail)
    written = []
    for second, host in enumerate("abaa"):
        textfile.add(snapshot(second, [gpu(util=second)], host=host))
        written.append(path.exists() and values(path.read_text(), "gpu_utilization_ratio", "host"))
    assert written == [False, {"a": 0, "b": 0.01}, {"a": 0, "b": 0.01}, {"a": 0.03, "b": 0.01}]


def test_a_folder_that_goes_away_costs_only_a_warning(tmp_path):
    folder, warnings = tmp_path / "folder", []
    folder.mkdir()
    textfile = Textfile(str(folder / "gputui.prom"), Query(), 1, warnings.append)
    shutil.rmtree(folder)
    textfile.add(snapshot(0))
    folder.mkdir()
    textfile.add(snapshot(1))
    assert warnings == [f"cannot write {folder}/gputui.prom: No such file or directory."]
    assert values((folder / "gputui.prom").read_text(), "up", "host") == {"gpu01": 1}


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [(".", 2, "is a folder"), ("notes.txt", 2, "would be lost"), ("absent/gputui.prom", 1, "No such file")],
)
def test_a_bad_file_is_refused(tmp_path, name, status, message):
    (tmp_path / "notes.txt").write_text("mine")
    done = gputui("record", "--demo", "--for", 1, "--textfile", tmp_path / name)
    assert (done.returncode, (tmp_path / "notes.txt").read_text()) == (status, "mine")
    assert message in done.stderr


@pytest.mark.parametrize("text", ["apt_upgrades_pending 3\n", "gputui_up 1\napt_upgrades_pending 3\n"])
def test_the_file_of_another_program_is_refused(tmp_path, text):
    path = tmp_path / "apt.prom"
    path.write_text(text)
    done = gputui("record", "--demo", "--for", 1, "--textfile", path)
    assert (done.returncode, path.read_text()) == (2, text)
    assert "is not gputui's" in done.stderr


def test_a_file_that_another_program_takes_over_is_left_to_it(tmp_path):
    path, warnings = tmp_path / "shared.prom", []
    textfile = Textfile(str(path), Query(), 1, warnings.append)
    textfile.add(snapshot(0))
    path.write_text("apt_upgrades_pending 3\n")
    textfile.add(snapshot(1))
    textfile.close()
    assert path.read_text() == "apt_upgrades_pending 3\n"
    assert warnings == [f"cannot write {path}: another program has written to it."]


def test_an_earlier_file_of_ours_is_replaced_only_once_there_is_a_sample(node, tmp_path):
    path = tmp_path / "gputui.prom"
    earlier = exposition([snapshot(0)])
    path.write_bytes(earlier)
    no_driver = node(Scenario([], system={"driver": "!9"})).env
    assert gputui("record", "--textfile", path, env={**no_driver, "PATH": ""}).returncode
    assert path.read_bytes() == earlier
    assert gputui("record", "--demo", "--for", 1, "--textfile", path).returncode == 0
    assert not path.exists()


def test_following_points_to_the_textfile():
    done = gputui("--demo", "--prometheus", "--follow")
    assert (done.returncode, "record --textfile" in done.stderr) == (2, True)
