"""Graphs tell the truth, start full, and keep the start of a trouble in view."""

import re

import pytest
from msgspec.structs import replace

from gputui.model.metrics import UTILIZATION
from gputui.model.progress import Progress
from gputui.render.graph import gauge, graph
from gputui.render.line import DIM, REVERSE, SPINNING, WARNING, WORK, TerminalStyle, highlighted, sized, text_of
from gputui.tui.layout import first_frame
from gputui.tui.terminal.painter import Painter
from tests.golden import timeline
from tests.timelines import ME, START, gpu, process, snapshot
from tests.tui.screens import Scripted, piloted, screen_of


def test_a_graph_stands_on_its_floor_at_its_scale():
    assert [text_of(line) for line in graph([None, 0, 1, 25, 50, 75, 100, 900], 100, 2, WORK)] == [
        "     ⣤⣿⣿",
        " ⣀⣤⣤⣿⣿⣿⣿",
    ]


def test_spinning_is_drawn_on_top_of_work_in_another_glyph_and_colour():
    lines = graph([100, 100, 100], 100, 2, WORK, [None, 0.5, 1])
    assert lines == [[("⣿", WORK), ("▓▓", SPINNING)], [("⣿⣿", WORK), ("▓", SPINNING)]]


@pytest.mark.parametrize(("value", "text"), [(None, "    "), (0, "────"), (37.5, "━╸──"), (100, "━━━━"), (250, "━━━━")])
def test_a_bar(value, text):
    assert text_of(gauge(value, 100, 4, WORK)) == text


@pytest.mark.parametrize("size", [(80, 10), (80, 24), (200, 55)])
@pytest.mark.parametrize("zoom", ["", "--"])
@piloted
async def test_a_starved_job_does_not_look_busy(size, zoom):
    samples = [snapshot(t, [gpu(util=100 if t % 7 == 3 else 0)]) for t in range(3501)]
    async with screen_of(samples, size) as screen:
        await screen.press(*zoom)
        assert "14%" in screen.text
        top = next((line for line in screen.lines if "100%┤" in line), None)
        assert re.search(r"100%┤ {30}", top) if top else re.search(r"^ 0 [▁▂▃]{20}", screen.text, re.M)


@piloted
async def test_a_graph_that_was_watched_equals_one_drawn_afresh():
    samples = [snapshot(t, [gpu(util=t * t % 101)]) for t in range(330)]
    async with screen_of(samples[:310], (80, 14)) as screen:
        for sample in samples[310:]:
            await screen.add(sample)
            frame = screen.state.frame
            (shown,) = frame.gpus
            afresh = frame.history(shown).series.columns(UTILIZATION, sample.time, frame.graphs.span, 37)
            assert frame.plot(shown, UTILIZATION, 37).values[:-1] == afresh[:-1]


@piloted
async def test_one_burst_does_not_fill_the_newest_column():
    samples = [snapshot(t, [gpu(util=100 if t % 7 == 6 else 0)]) for t in range(602)]
    async with screen_of(samples, (80, 14)) as screen:
        assert "━━ 100%" in screen.text
        assert not re.search("[⣀⣤⣶⣿]", text_of(screen.line_with("100%┤")).partition("util")[0])


@piloted
async def test_a_gpu_that_only_spins_is_not_drawn_as_work():
    def reading(t):
        return gpu(util=100, power_watts=600 if t < 30 else 140, memory_bandwidth_percent=40 if t < 30 else 0)

    async with screen_of([snapshot(t, [reading(t)]) for t in range(61)], (100, 14)) as screen:
        top = screen.line_with("100%┤")
        assert [(text[0], style) for text, style in top[2:4]] == [("⣿", WORK), ("▓", SPINNING)]
        assert len(top[2][0]) == pytest.approx(len(top[3][0]), rel=0.15) and "100% waits" in text_of(top)
        assert "mean 100% over 1m but waited 52% of the time" in screen.text


@pytest.mark.parametrize(
    ("gpu_count", "size", "words"), [(4, (80, 24), "│waits ━"), (8, (80, 23), "100% waits"), (8, (80, 24), "▓ waits")]
)
@piloted
async def test_every_layout_says_what_the_spinning_glyph_means(gpu_count, size, words):
    gpus = [gpu(index, util=100, power_watts=140, memory_bandwidth_percent=0) for index in range(gpu_count)]
    processes = [process(100 + number, number % gpu_count) for number in range(16 if gpu_count == 8 else 4)]
    async with screen_of([snapshot(t, gpus, processes) for t in range(10)], size) as screen:
        assert words in screen.text


@pytest.mark.parametrize(("seconds", "span"), [(5, "30s"), (45, "1m"), (200, "5m"), (590, "10m"), (5000, "10m")])
@piloted
async def test_the_span_grows_with_what_was_seen(seconds, span):
    async with screen_of([snapshot(t, interval=5) for t in range(0, seconds + 1, 5)]) as screen:
        assert f"╰ mean 90% over {span} " in screen.text


@piloted
async def test_the_span_reaches_back_to_the_start_of_a_trouble():
    samples = [snapshot(t, [gpu(util=90 if t < 3000 else 0)], interval=10) for t in range(0, 3900, 10)]
    async with screen_of(samples) as screen:
        assert "╰ ! stalled for 14m  mean 0% over 15m" in screen.text and "! stalled 00:50:00" in screen.text


@piloted
async def test_the_drivers_own_seconds_fill_the_graphs_and_nothing_else():
    source = Scripted()
    source.backfill = lambda: [snapshot(t, [gpu(util=30)], []) for t in range(79, 101)]
    async with screen_of([snapshot(t) for t in range(100, 111)], (80, 10), source=source) as screen:
        assert "90%" in screen.text and "▃" not in screen.text
        screen.state.feed.backfill_from_the_driver()
        await screen.add()
        assert re.search("▃{5,}.?▇{3,}", screen.text) and "50%" in screen.text
        assert screen.state.history.start == START + 100


@piloted
async def test_a_recording_goes_ahead_of_the_live_samples():
    def sample(t):
        return snapshot(t, [gpu(util=90 if t < 400 else 0)], [process()], interval=5)

    source = Scripted()
    source.produce = lambda emit: None
    async with screen_of([], source=source) as screen:
        screen.state.feed.start(will_backfill=True)
        await screen.add(sample(900), sample(905))
        assert "stalled" not in screen.text
        screen.state.feed.backfill_with(map(sample, range(0, 900, 5)))
        await screen.add(sample(910))
        assert "! stalled 00:06:40" in screen.text and "00:15:10" in screen.lines[0]


@pytest.mark.parametrize("size", [(40, 6), (80, 10), (80, 24), (200, 55)])
@pytest.mark.parametrize("samples", [timeline.node, lambda: [snapshot(0, processes=[])]], ids=["busy", "empty"])
@piloted
async def test_the_frame_before_textual_is_the_one_that_textual_draws(size, samples):
    async with screen_of(samples(), size) as screen:
        early = [text_of(line)[: size[0]].rstrip() for line in first_frame(screen.state, *size)]
        assert "\n".join(early) == "\n".join(line.rstrip() for line in screen.lines[:-1]).rstrip()


def waiting_for_rank_0(t, count):
    def reading(index):
        if t < 300:
            return gpu(index, util=90, power_watts=600, memory_bandwidth_percent=40)
        return gpu(index, util=100 if index else 0, power_watts=140, memory_bandwidth_percent=0)

    progress = Progress(step=min(t, 300), total=1000, steps_per_second=1, seconds_left=700, steps_seen=min(t, 300),
                        step_age_seconds=max(t - 300, 0))  # fmt: skip
    ranks = [process(100 + n, n, job="7", uid=ME, job_name="llm", rank=n, progress=progress) for n in range(count)]
    return snapshot(t, [reading(index) for index in range(count)], ranks, interval=5)


@pytest.mark.parametrize("size", [(80, 24), (120, 35), (200, 55)])
@pytest.mark.parametrize("count", [4, 8])
@piloted
async def test_the_gpu_that_the_others_wait_for_says_so(size, count):
    async with screen_of([waiting_for_rank_0(t, count) for t in range(0, 600, 5)], size) as screen:
        assert screen.text.count(f"{count - 1} wait for this GPU") == 1
        assert screen.text.count("waits for GPU 0") == count - 1


@piloted
async def test_a_healthy_pane_is_calm_and_names_its_job():
    async with screen_of([waiting_for_rank_0(t, 2) for t in range(0, 300, 5)], (120, 35)) as screen:
        assert screen.text.count("you · llm · 29%, 11m to go") == 2
        assert "MHz" not in screen.text and "TYPE" not in screen.text
        assert screen.line_with("╭ 0")[0] == ("╭", DIM)


@piloted
async def test_a_stalled_job_has_a_coloured_border_and_no_time_to_go():
    def hung(t):
        whole = waiting_for_rank_0(t, 2)
        return replace(whole, gpus=(replace(whole.gpus[1], index=0, uuid="GPU-0"), whole.gpus[1]))

    async with screen_of(map(hung, range(0, 600, 5)), (120, 35)) as screen:
        assert screen.text.count("! stalled for 4m") == 2 and "llm · 30% " in screen.text and "11m" not in screen.text
        assert screen.line_with("╭ 0")[0] == ("╭", WARNING)


@pytest.mark.parametrize(
    ("style", "charset"), [(TerminalStyle(ascii=True), "ascii"), (TerminalStyle(console=True), "cp437")]
)
@pytest.mark.parametrize("size", [(80, 24), (200, 55)])
@piloted
async def test_a_plain_terminal_has_every_glyph(style, charset, size):
    async with screen_of([waiting_for_rank_0(t, 8) for t in range(0, 600, 5)], size) as screen:
        text = "".join(text_of(style.apply(line)) for line in first_frame(screen.state, *size))
        assert set(text) - set(text.encode(charset, "ignore").decode(charset)) <= set("•▼▲")
        assert "?" not in text


@piloted
async def test_small_kernels_whose_steps_advance_are_drawn_as_work():
    def sample(t):
        card = gpu(util=100, power_watts=140, memory_bandwidth_percent=0)
        return snapshot(t, [card], [process(progress=Progress(step=t, steps_seen=t, step_age_seconds=0))], interval=5)

    async with screen_of(map(sample, range(0, 900, 5)), (120, 35)) as screen:
        assert "busy with little work" in screen.text and "▓" not in screen.text and "wait" not in screen.text


@pytest.mark.parametrize("size", [(80, 24), (200, 55)])
@piloted
async def test_a_new_sample_sends_only_the_cells_that_changed(size):
    def sent(screen):
        lines = first_frame(screen.state, *size)
        return painter.update({y: sized(line, size[0]) for y, line in enumerate(lines)})

    painter = Painter()
    async with screen_of([waiting_for_rank_0(t, 4) for t in range(0, 280, 5)], size) as screen:
        whole = sent(screen)
        await screen.add(waiting_for_rank_0(280, 4))
        assert len(sent(screen)) < len(whole) / 10


def test_the_cursor_does_not_turn_a_graph_upside_down():
    line = highlighted([(" 0 ", DIM), ("▁▂▇", WORK), (" 9%", DIM)], 10)
    assert line == [(" 0 ", REVERSE), ("▁▂▇", WORK), (" 9%", REVERSE), (" ", REVERSE)]


@piloted
async def test_a_card_that_tells_no_power_has_no_graph_of_it():
    card = gpu(power_watts=None, power_limit_watts=None)
    async with screen_of([snapshot(t, [card]) for t in range(10)], (120, 35)) as screen:
        assert "80G┤" in screen.text and "W┤" not in screen.text and "power" not in screen.text
