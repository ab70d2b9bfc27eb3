"""Figures and names on the screen, in scenes where the wrong one would differ from the right one."""

import re
from types import SimpleNamespace

from gputui.base.units import GIB, MIB
from gputui.model.gpu import Instance
from gputui.model.query import Query
from gputui.model.requests import Answer, Holder, Holders
from tests.timelines import START, gpu, process, snapshot
from tests.tui.screens import Scripted, piloted, screen_of, state_of


def recording():
    source = Scripted()
    source.recorded = True
    return source


def two_stalls():
    """GPU 0 stops at 00:10 and GPU 1 at 00:20."""
    processes = [process(100, 0, job="7"), process(101, 1, job="8")]
    for t in range(0, 1800, 10):
        yield snapshot(t, [gpu(0, 90 * (t < 600)), gpu(1, 90 * (t < 1200))], processes, interval=10)


@piloted
async def test_a_group_has_its_oldest_processs_time_and_at_most_all_of_a_gpu():
    processes = [process(1, running_seconds=120, utilization_percent=70), process(2, running_seconds=7500)]
    async with screen_of([snapshot(0, [gpu(process_count=3)], processes)]) as screen:
        await screen.press("b")
        assert screen.cursor.split() == ["2", "games", "7", "1", "100", "120G", "600", "2h05m", "python", "train.py"]


@piloted
async def test_angle_brackets_sort_by_the_neighbouring_column():
    async with screen_of([snapshot(0)]) as screen:
        for key, title in [(">", "PID"), (">", "USER"), (">", "JOB"), ("<", "USER")]:
            await screen.press(key)
            assert re.findall(r"(\w+)[▲▼]", screen.text) == [title]


@piloted
async def test_a_folded_host_names_its_gravest_finding_or_counts_its_free_gpus():
    samples = [snapshot(0, [gpu(index) for index in range(8)], host=f"n{host:02}") for host in range(9)]
    samples.append(snapshot(0, [gpu(0, remap_pending=True), gpu(1, remap_failed=True)], host="sick"))
    samples.append(snapshot(0, [gpu(0), gpu(1, 0, free=True), gpu(2, 0, free=True)], [process()], host="calm"))
    async with screen_of(samples, (100, 35)) as screen:
        assert re.search(r"^ sick .*X hardware GPU 1 failed to remap", screen.text, re.M)
        assert re.search(r"^ calm .* 30%  games, 2 free", screen.text, re.M)


@piloted
async def test_each_mig_slice_names_only_its_own_users():
    slices = tuple(Instance(index, name="A100 MIG 1g.5gb", memory_total_bytes=5 * GIB) for index in range(2))
    processes = [process(1, instance=0, user="mail"), process(2, instance=1, user="news")]
    async with screen_of([snapshot(0, [gpu(0, None, mig_mode=True, instances=slices)], processes)]) as screen:
        await screen.press("tab", "enter", "end")
        assert re.findall(r"(0:\d) 1g.5gb +\S+ +(.*?) *$", screen.text, re.M) == [("0:0", "mail"), ("0:1", "news")]


@piloted
async def test_traffic_is_told_by_its_direction():
    linked = gpu(nvlink_sent_bytes_per_second=7 * MIB, nvlink_received_bytes_per_second=3 * MIB)
    loader = process(worker_count=4, worker_read_bytes_per_second=50 * MIB, worker_written_bytes_per_second=2 * MIB)
    async with screen_of([snapshot(0, [linked], [loader])], (120, 40)) as screen:
        await screen.press("enter")
        assert "read 50M/s, written 2M/s" in screen.text
        await screen.press("escape", "tab", "enter")
        assert re.search(r"NVLink +7M/s out, 3M/s in", screen.text)


@piloted
async def test_n_goes_to_the_nearest_finding_either_way():
    async with screen_of(two_stalls(), source=recording()) as screen:
        await screen.press(*"g00:25", "enter")
        for key, moment in [("N", "00:21:50"), ("N", "00:11:50"), ("n", "00:21:50")]:
            await screen.press(key)
            assert moment in screen.lines[0]


@piloted
async def test_the_past_says_how_long_ago_it_was():
    async with screen_of(two_stalls()) as screen:
        await screen.press(*"g00:25", "enter")
        assert "4m50s ago" in screen.text


@piloted
async def test_the_timeline_keeps_to_the_chosen_gpu():
    async with screen_of(two_stalls(), query=Query(gpus=("1",))) as screen:
        await screen.press("d")
        assert re.findall(r"(\S+) ! stalled", screen.text) == ["00:20:00"]


def test_a_replay_plays_at_its_speed(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 100)
    monkeypatch.setattr("gputui.tui.playhead.time", clock)
    playhead = state_of(two_stalls(), recording()).playhead
    playhead.advance()
    clock.monotonic = lambda: 103
    playhead.advance()
    assert playhead.moment == START + 3 * 10
    playhead.change_speed(1)
    clock.monotonic = lambda: 105
    playhead.advance()
    assert playhead.moment == START + 3 * 10 + 2 * 30


@piloted
async def test_a_gpu_has_the_mark_of_its_gravest_finding():
    def sample(t):
        gpus = [gpu(0, 90 * (t < 600), remap_failed=True), *map(gpu, range(1, 8))]
        return snapshot(t, gpus, [process(100 + n, n % 8, job=str(n % 8)) for n in range(32)], interval=30)

    async with screen_of(map(sample, range(0, 900, 30))) as screen:
        assert {finding.severity for finding in screen.state.frame.findings} == {"critical", "warning"}
        assert re.search(r"^ 0 .*% X .* hardware fault", screen.text, re.M)


@piloted
async def test_the_header_counts_the_hosts_that_fail():
    samples = [snapshot(0, host="a"), *(snapshot(0, [], host=host, error="no route") for host in "bc")]
    async with screen_of(samples) as screen:
        assert "2 failing  3 hosts  1 × H100" in screen.lines[0]


@piloted
async def test_a_listed_process_is_not_named_as_holding_unseen_memory():
    source = Scripted()
    source.answer = Answer(holders=Holders((Holder(100, "games", "train"), Holder(4242, "mail", "worker")), 0))
    async with screen_of([snapshot(0, [gpu(memory_unaccounted_bytes=9 * GIB, minor=5)])], source=source) as screen:
        await screen.press("tab", "enter")
        assert re.search(r"device open in +PID 4242  mail  worker", screen.text)
        assert "PID 100  games  train" not in screen.text
