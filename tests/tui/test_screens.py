import asyncio
import re

import pytest

from gputui.base.secrets import MASK
from gputui.base.units import GIB
from gputui.model.gpu import Instance
from gputui.model.query import Query
from gputui.model.requests import Answer, Details, Holder, Holders, ListHolders, Log, ReadStacks
from tests.timelines import ME, gpu, process, snapshot
from tests.tui.screens import Scripted, piloted, screen_of


def node(seconds=0, gpus=8, each=4, util=90, **values):
    processes = [
        process(1000 + each * g + k, g, gpu_memory_bytes=(1 + each * g + k) * GIB, command=f"/opt/bin/python train.py --rank={g} {'x' * 60} tail",
                **({"user": "news", "uid": ME} if g == 5 else {}))
        for g in range(gpus)
        for k in range(each)
    ]  # fmt: skip
    return snapshot(seconds, [gpu(g, util) for g in range(gpus)], processes, **values)


def pids(screen):
    return [int(pid) for pid in re.findall(r"^[ ●✓] .*?\b(1\d{3}) ", screen.text, re.M)]


@piloted
async def test_80x24_shows_eight_graphs_and_ten_processes_with_mine_first():
    async with screen_of([node(t, util=0 if t > 99 else 90) for t in range(300)]) as screen:
        assert len(re.findall(r"^ \d ▇{6,}.?▁{12}", screen.text, re.M)) == 8 and "! stalled" in screen.text
        assert len(pids(screen)) >= 10 and pids(screen)[:5] == [1020, 1021, 1022, 1023, 1000]
        assert screen.text.count("●") == 4 and "train.py … --rank=5" in screen.cursor


@pytest.mark.parametrize(
    ("size", "gpus", "rows"), [((80, 24), 16, 10), ((40, 10), 8, 4), ((40, 10), 16, 4), ((200, 55), 8, 20)]
)
@piloted
async def test_processes_come_before_graphs(size, gpus, rows):
    async with screen_of([node(gpus=gpus)], size) as screen:
        assert len(pids(screen)) >= rows and all(word in screen.text for word in ("PID", "USER", "COMMAND"))
        assert size == (40, 10) or screen.text.count("90%") >= gpus


@piloted
async def test_56_mig_slices_leave_room_for_processes():
    slices = tuple(Instance(i, name="A100 MIG 1g.5gb") for i in range(7))
    sample = snapshot(0, [gpu(g, None, mig_mode=True, instances=slices) for g in range(8)], node().processes)
    async with screen_of([sample]) as screen:
        assert screen.text.count("MIG 0/7 free") == 8 and len(pids(screen)) >= 10
        await screen.press("tab", "enter", "end")
        assert "5:6 1g.5gb" in screen.text


@piloted
async def test_the_cursor_stays_on_its_process():
    async with screen_of([node()]) as screen:
        await screen.press("down", "j", "k")
        await screen.add(snapshot(1, node().gpus, [process(1999, 0, uid=ME), *node().processes]))
        assert "1021" in screen.cursor
        await screen.press("s", *["down"] * 8, "enter")
        assert "1021" in screen.cursor and "GPU MEM▼" in screen.text
        await screen.press("r", "home")
        assert "1000" in screen.cursor
        await screen.press(*["right"] * 20)
        assert "tail" in screen.cursor


@piloted
async def test_filters():
    async with screen_of([node()]) as screen:
        await screen.press("u")
        assert pids(screen) == [1020, 1021, 1022, 1023] and "filter: mine" in screen.lines[0]
        await screen.press("u", *"/RANK=3")
        assert pids(screen) == [1012, 1013, 1014, 1015]
        await screen.press(*"q[", "enter")
        assert "No process matches" in screen.text
        await screen.press("escape", "escape", "U", "end", "enter")
        assert pids(screen) == [1020, 1021, 1022, 1023] and "user:news" in screen.lines[0]


@piloted
async def test_pause_and_stepping_while_sampling_goes_on():
    async with screen_of([node(t, util=70 + t) for t in range(3)]) as screen:
        await screen.press("p")
        await screen.add(node(3, util=73))
        assert "PAUSED" in screen.text and "72%" in screen.text
        for key, shown in [("[", "71%"), ("[", "70%"), ("[", "70%"), ("]", "71%"), ("escape", "73%")]:
            await screen.press(key)
            assert shown in screen.text
        await screen.press("-", "-", "-")
        assert "5m" in screen.lines[1] and "PAUSED" not in screen.text


@piloted
async def test_the_inspector_masks_secrets_and_outlives_its_process():
    source = Scripted()
    environment = (("HF_TOKEN", "hunter2"), ("LANG", "C"))
    source.answer = Answer(
        details=Details(
            "python train.py", environment=environment, log=("step 5",), unreadable={"directory": "permission denied"}
        )
    )
    samples = [snapshot(t, processes=[process(utilization_percent=u)]) for t, u in enumerate([0, 20, 80])]
    async with screen_of(samples, source=source) as screen:
        await screen.press("enter")
        assert all(words in screen.text for words in ("mean 50%  peak 80%", "permission denied", "step 5"))
        await screen.press("e", *"/token", "enter")
        assert MASK in screen.text and "hunter2" not in screen.text and "LANG" not in screen.text
        await screen.press("v")
        assert "hunter2" in screen.text
        await screen.press("i")
        await screen.add(snapshot(3, processes=[]))
        assert "ended 00:00:02" in screen.text and "peak 80%" in screen.text


@piloted
async def test_v_shows_the_secret_in_your_own_command():
    source = Scripted()
    source.answer = Answer(details=Details("train --token ***", unmasked_command="train --token hunter2"))
    async with screen_of([snapshot(0, processes=[process(command="train --token hunter2")])], source=source) as screen:
        assert "train --token ***" in screen.text
        await screen.press("enter")
        assert "hunter2" not in screen.text and "show secrets" in screen.text
        await screen.press("v")
        assert "train --token hunter2" in screen.text
        await screen.press("escape", "enter")
        assert "hunter2" not in screen.text


@piloted
async def test_only_y_sends_and_only_to_the_frozen_target():
    async with screen_of([node()]) as screen:
        await screen.press("y", "x", "x", "enter", "enter", "space", "f9")
        assert screen.source.signals == [] and "PID 1020  news  python train.py" in screen.text
        await screen.add(snapshot(1, node().gpus, node().processes[:4]))
        await screen.press("down", "down", "y", "y")
        assert screen.source.signals == [(1020, "KILL")]
        await screen.press(*"xay")
        assert len(screen.source.signals) == 1


@piloted
async def test_tagged_processes_and_a_failure():
    async with screen_of([node()]) as screen:
        screen.source.answer = Answer(error="permission denied")
        await screen.press("space", "space", "x", "y")
        assert (
            screen.source.signals == [(1020, "TERM"), (1021, "TERM")]
            and "failed for PID 1020: permission denied" in screen.text
        )


@piloted
async def test_a_hidden_tag_takes_no_signal_and_ctrl_c_leaves_the_dialog():
    async with screen_of([node()]) as screen:
        await screen.press("space", *"/1002", "enter", "x", "y", "x")
        assert screen.source.signals == [(1002, "TERM")]
        await screen.pilot.press("ctrl+c")
        assert screen.app.return_code == 0


@pytest.mark.parametrize(
    "hide_and_show",
    [["/", *"1002", "enter", "escape"], ["U", "down", "enter", "escape"], ["b", "b", "b"]],
    ids=["search", "user", "grouping"],
)
@piloted
async def test_a_tag_does_not_come_back_with_its_row(hide_and_show):
    async with screen_of([node()]) as screen:
        await screen.press("space")
        assert "✓" in screen.text
        await screen.press(*hide_and_show, "home", "down", "down")
        assert 1020 in pids(screen) and "✓" not in screen.text
        await screen.press("x", "y")
        assert screen.source.signals == [(1022, "TERM")]


@piloted
async def test_a_tag_does_not_pass_to_the_next_process_of_that_pid():
    others = [process(1001, start_ticks=1), process(1002, start_ticks=1)]
    async with screen_of([snapshot(0, processes=[process(1000, start_ticks=1), *others])]) as screen:
        await screen.press("space")
        await screen.add(snapshot(1, processes=[process(1000, start_ticks=2), *others]))
        await screen.press("x", "y")
        assert screen.source.signals == [(1001, "TERM")]


@piloted
async def test_tags_are_spent_by_a_signal():
    async with screen_of([node()]) as screen:
        await screen.press("space", "x", "y", "down", "x", "y")
        assert screen.source.signals == [(1020, "TERM"), (1022, "TERM")]


@piloted
async def test_a_dialog_too_small_to_read_sends_nothing():
    async with screen_of([node()], (20, 5)) as screen:
        await screen.press("x", "y")
        assert screen.source.signals == []


@piloted
async def test_readonly():
    async with screen_of([node()], readonly=True) as screen:
        assert "signal" not in screen.lines[-1]
        await screen.press("x", "y", "enter", "f9", "y")
        assert screen.source.signals == []


@piloted
async def test_the_timeline_tells_what_happened_while_you_were_away():
    samples = [
        snapshot(t, [gpu(util=0 if 240 <= t < 450 else 90)], [process(), *[process(2)] * (t > 500)]) for t in range(900)
    ]
    async with screen_of(samples) as screen:
        await screen.press("d")
        assert re.search(r"00:08:21 +started PID 2.*stalled ended.*00:04:00 ! stalled", screen.text, re.S), screen.text


@piloted
async def test_many_hosts_fold_with_trouble_first_and_open():
    samples = [node(host=f"n{host:02}", each=1) for host in range(30)]
    samples.append(snapshot(1, [gpu(remap_failed=True)], [process(1777)], host="n17"))
    async with screen_of(samples) as screen:
        assert screen.lines[1].startswith(" n17 X") and "HOST" in screen.text
        await screen.press("tab", "enter")
        assert pids(screen) == [1005, 1777] and "(ended)" in screen.text and "H100" in screen.text
        await screen.press("escape", *"/host:n03")
        assert len(pids(screen)) == 8


@piloted
async def test_replay_seeks_and_shows_gaps():
    source = Scripted()
    source.recorded, source.can_signal = True, False
    samples = [
        snapshot(t, [gpu(util=0 if t >= 4000 else 90)], interval=10)
        for t in [*range(0, 600, 10), *range(3600, 4500, 10)]
    ]
    async with screen_of(samples, source=source) as screen:
        assert "playing" in screen.text
        await screen.press(*"g00:30", "enter")
        assert "Nothing was recorded at this time" in screen.text
        await screen.press("]")
        assert "01:00:00" in screen.lines[0] and "stalled" not in screen.text
        await screen.press("n")
        assert "01:08:40" in screen.lines[0] and "stalled 01:06:40" in screen.text
        await screen.press("z")
        assert "1h14m" in screen.text


@piloted
async def test_the_mouse_selects_a_row():
    async with screen_of([node()]) as screen:
        await screen.pilot.click(offset=(5, next(y for y, line in enumerate(screen.lines) if "1002" in line)))
        await screen.settle()
        assert "1002" in screen.cursor


@piloted
async def test_a_finding_that_ended_is_not_active_later_in_a_replay():
    source = Scripted()
    source.recorded = True
    samples = [snapshot(t, [gpu(util=0 if 600 <= t < 1200 else 90)], interval=10) for t in range(0, 2400, 10)]
    async with screen_of(samples, source=source) as screen:
        for moment, is_active in [("00:05", False), ("00:15", True), ("00:30", False)]:
            await screen.press("g", *moment, "enter")
            assert ("stalled" in screen.text) == is_active


@piloted
async def test_the_gravest_finding_comes_first_and_keeps_its_cause_at_80_columns():
    def sample(t):
        gpus = [gpu(0, 12), gpu(1, 0 if t > 300 else 90), *(gpu(index) for index in range(2, 8))]
        return snapshot(t, gpus, [process(1000 + n, n % 8, job=str(n % 8)) for n in range(32)], interval=10)

    async with screen_of(map(sample, range(0, 900, 10))) as screen:
        stalled, underused = screen.state.frame.findings
        assert (stalled.kind, underused.kind) == ("stalled", "underused")
        assert f"! stalled 00:05:10 {stalled.message} +1 more" in " ".join(screen.text.split())
        assert len(pids(screen)) >= 10 and len(re.findall(r"^ \d [▁-▇]", screen.text, re.M)) == 8


@piloted
async def test_both_logs_follow_their_ends_and_can_be_searched():
    def details(count):
        errors = Log("standard error", "/job.err", ("Traceback", "KeyError: step"), 4000)
        steps = tuple(f"step {step} done" for step in range(count))
        return Answer(details=Details(log_path="/job.out", log=steps, log_age_seconds=125, error_log=errors))

    source = Scripted()
    source.answer = details(90)
    async with screen_of([node()], source=source) as screen:
        await screen.press("l")
        assert re.search(
            r"/job.out +written 2m ago.*step 89 done.*/job.err +written 1h06m ago.*KeyError", screen.text, re.S
        )
        source.answer = details(120)
        await screen.wait_for("step 119 done")
        await screen.press("home")
        source.answer = details(150)
        await screen.press(*"/STEP 7", "enter")
        assert "step 79 done" in screen.text and "step 80" not in screen.text and "No line matches" in screen.text
        assert source.requests[-1].search.startswith("STEP")
        await screen.press("escape")
        assert "step 149 done" in screen.text


@piloted
async def test_stacks_are_taken_of_the_whole_job_and_only_when_asked_for():
    ranks = [process(1000 + rank, rank, rank=rank) for rank in range(3)]
    sample = snapshot(0, [gpu(index) for index in range(4)], [*ranks, process(1900, 3, job="8")])
    async with screen_of([sample]) as screen:
        await screen.press(*"/1001", "enter", "enter")
        assert not any(isinstance(request, ReadStacks) for request in screen.source.requests)
        await screen.press("w")
        await screen.wait_for("taken at")
        await screen.press("W")
        assert "Take native stacks of 3 processes?" in screen.text
        await screen.press("y")
        asked = [request for request in screen.source.requests if isinstance(request, ReadStacks)]
        assert [([pid for pid, _ in request.processes], request.native) for request in asked] == [
            ([1000, 1001, 1002], False), ([1000, 1001, 1002], True),
        ]  # fmt: skip


@pytest.mark.parametrize(
    ("presses", "options", "shown"),
    [
        ([["W"]], {}, "y yes"),
        ([["W"], ["enter"], ["n"], ["y"]], {}, "W native"),
        ([["W"], ["escape"], ["y"]], {}, "W native"),
        ([["W", "y"]], {}, "y yes"),  # typed ahead
        ([["W"], ["y"]], {"size": (20, 5)}, "Take native"),
        ([["W"], ["y"], ["W"]], {"readonly": True}, "this is read-only"),
    ],
)
@piloted
async def test_no_native_stacks_without_a_yes_or_when_read_only(presses, options, shown):
    async with screen_of([node(gpus=1)], **options) as screen:
        await screen.press("w")
        for keys in presses:
            await screen.type_ahead(*keys)
        assert [each.native for each in screen.source.requests if isinstance(each, ReadStacks)] == [False]
        assert shown in screen.text


@piloted
async def test_a_jobs_header_and_the_inspector_show_its_limits():
    def rank(used):
        return process(
            cores=4,
            job_cores=8,
            job_memory_bytes=used * GIB,
            job_memory_limit_bytes=32 * GIB,
            oom_kills=1,
            time_left_seconds=4000,
        )

    samples = [snapshot(0, processes=[rank(9)]), snapshot(0, processes=[rank(30)], host="gpu02")]
    async with screen_of(samples, (120, 30), query=Query(jobs=("7",))) as screen:
        assert "2 OOM kills  RAM 30.0/32.0G  cores 16  time left 1h06m" in screen.lines[0]
        await screen.press("enter")
        assert (
            "4 cores of the job's 8, the job's RAM 9.0/32.0G, 1 process killed for lack of RAM, 1h06m left"
            in screen.text
        )


@piloted
async def test_gpu_details_name_who_holds_memory_with_no_process():
    source = Scripted()
    source.answer = Answer(holders=Holders((Holder(4242, "mail", "python worker.py"),), 3))
    async with screen_of([snapshot(0, [gpu(memory_unaccounted_bytes=9 * GIB, minor=5)], [])], source=source) as screen:
        await screen.press("tab", "enter")
        assert "PID 4242  mail  python worker.py" in screen.text and "3 processes of other users" in screen.text
        assert ListHolders(5) in source.requests


@piloted
async def test_a_late_reading_says_its_age():
    async with screen_of([snapshot(0, [gpu(0, stale_seconds=15), gpu(1)])]) as screen:
        assert screen.text.count("15s old") == 1


@piloted
async def test_changes_that_arrive_while_it_closes_are_dropped():
    applied_while_running = set()

    async def keep_posting(screen):
        while True:
            screen.state.post(lambda: applied_while_running.add(screen.app.is_running))
            await asyncio.sleep(0)

    async with screen_of([snapshot(0)]) as screen:
        poster = asyncio.create_task(keep_posting(screen))
        while not applied_while_running:
            await asyncio.sleep(0)
    poster.cancel()
    assert applied_while_running == {True}


@piloted
async def test_at_80_columns_the_footers_lead_to_the_log_the_stacks_and_a_signal():
    async with screen_of([node()], (80, 24)) as screen:
        assert all(hint in screen.lines[-1] for hint in ("l log", "w stacks", "x signal", "tab GPUs"))
        await screen.press("l")
        assert "x signal" in screen.lines[-1]


@piloted
async def test_an_idle_jobs_stacks_are_a_key_away_from_its_finding():
    samples = [snapshot(t, [gpu(util=0)], [process(running_seconds=9000 + t)]) for t in range(0, 300, 2)]
    async with screen_of(samples) as screen:
        await screen.press("d")
        assert "! idle" in screen.text
        await screen.press("w")
        await screen.wait_for("Stacks of job 7")
