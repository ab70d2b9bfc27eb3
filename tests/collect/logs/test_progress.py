"""What a log's text says of progress. The lines are written here, in shapes that real logs have."""

import io
import random

import pytest
from msgspec.structs import asdict
from tqdm import tqdm

from gputui.collect.logs.progress import ProgressParser
from gputui.model import codec
from gputui.model.progress import Progress


def parsed(*texts):
    """With a gap between each two."""
    parser = ProgressParser()
    for place, text in enumerate(texts):
        if place:
            parser.skip()
        parser.feed(text)
    return parser.progress()


def assert_has(progress, **figures):
    assert {name: asdict(progress)[name] for name in figures} == figures


def lines(form, *numbers):
    return "".join(form.replace("@", str(number)) + "\n" for number in numbers or (10, 20, 30))


class Bars:
    """Real tqdm on a made-up clock. Its log is fed to a parser that is told that time."""

    def __init__(self):
        self.now = 1000.0
        self.log = io.StringIO(newline="")
        self.parser = ProgressParser()

    def new(self, total=None, **options):
        return tqdm(total=total, file=self.log, mininterval=0, miniters=1, **options)

    def advance(self, bar, steps, seconds=0.5, says=""):
        for _ in range(steps):
            self.now += seconds
            bar.update()
            self.log.write(says)
            self.progress()

    def run(self, total, seconds=0.5, **options):
        with self.new(total, **options) as bar:
            self.advance(bar, total, seconds)

    def progress(self):
        self.parser.feed(self.log.getvalue())
        self.log.seek(0)
        self.log.truncate()
        self.parser.note_time(self.now)
        return self.parser.progress(self.now)


@pytest.fixture
def bars(monkeypatch):
    bars = Bars()
    monkeypatch.setattr("tqdm.std.time", lambda: bars.now)
    monkeypatch.setattr(tqdm, "monitor_interval", 0)
    yield bars
    for bar in list(tqdm._instances):
        bar.close()


@pytest.mark.parametrize(
    ("form", "figures"),
    [
        ("step @/2000 loss 0.5", {"total": 2000, "loss": 0.5, "is_per_epoch": False}),
        ("Step @ of 2,000", {"total": 2000, "loss": None, "bad_losses": None}),
        ("iter @: loss 2.5000, time 250.00ms", {"total": None, "steps_per_second": 4}),
        (" iteration  @/  900 | elapsed time per iteration (ms): 500.0 | lm loss: 4.5E+00 | loss scale: 64.0", {"seconds_left": 435, "loss": 4.5}),
        ("{'global_step': @, 'train/loss': '0.25', 'eval_loss': 0.75}", {"loss": 0.25}),
        ("[rank0]: \x1b[31mstep: @ \x1b[32mloss: 1.5\x1b[0m", {"loss": 1.5}),
        ("09:00:@,123 INFO [test_run.py:7] step=@", {"steps_per_second": 1, "is_rate_measured": False}),
        ("iter: @  total_loss: 9.5  loss_box: 1.5  loss_mask: 8", {"loss": 9.5}),
        ("step @/40 loss 0.5step @/40 loss 0.5", {"loss": 0.5}),
        ("step @ loss 12.5%", {"loss": None}),
        ("step @  g_loss 1.5  d_loss 0.5", {"loss": None}),
        ("step @ loss tensor(-0.5, device='cuda:0')", {"loss": -0.5}),
        ("[@/3503] processing scan.nii", {"total": 3503}),
        ("Epoch: [4][ @/500]  Loss 1.25 (1.5)", {"total": 500, "epoch": 4, "is_per_epoch": True, "loss": 1.25}),
        ("Epoch(train) [4][@/500] eta: 1 day, 02:00:@ loss: 1.25", {"epoch": 4, "steps_per_second": None}),
        ("Train: 4 [ @/500 (  6%)]  Loss: 1.25", {"total": 500, "epoch": 4}),
        ("[4/90][@/500] loss 1.25  2.0 it/s", {"epoch": 4, "epochs": 90, "seconds_left": (87 * 500 - 30) / 2}),
        ("| epoch 004:  @ / 500 loss=1.25, nll_loss=1.1, num_updates=1@", {"total": 500, "epoch": 4, "loss": 1.25}),
        ("  @/500 [====>.........] - ETA: 3s - loss: 0.25", {"total": 500, "loss": 0.25}),
        ("@/500 ━━━━━━━━━━━━ 3s 250ms/step - loss: 0.25", {"total": 500, "steps_per_second": 4}),
        ("Epoch 2 ━━━━━━╸━━━━━ @/500 0:00:33 • 0:00:09 7.00it/s", {"epoch": 2, "steps_per_second": 7}),
        ("   4/90   2.5G   1.25   640:  6%|▌  | @/500 [00:15<03:55,  2.00it/s]", {"epoch": 4, "epochs": 90}),
        ("  6%|▌  | @/500 [00:15<03:55,  2.00s/it, loss=0.25, lr=", {"seconds_left": 940, "loss": 0.25}),
        ("  6%|▌  | @/500 [00:15<03:55,  2.00s/it, loss=1", {"loss": None}),
        ("  6%|▌  | @/500 [00:15<03:55,  2.00s/it]{'loss': 1.5}", {"loss": 1.5}),
        ("Epoch @/40\n93s - loss: 0.25 - val_loss: 0.5", {"total": 40, "epoch": 30, "is_per_epoch": False, "loss": 0.25}),
    ],
)  # fmt: skip
def test_a_shape_is_understood(form, figures):
    assert_has(parsed(lines(form)), step=30, first_step=10, **figures)
    assert parsed(lines(form, 10, 10, 10)) is None


@pytest.mark.parametrize(("before", "after"), [("23:59", "00:00"), ("02:59", "02:00")], ids=["midnight", "put back"])
def test_the_rate_outlasts_a_turn_of_the_logs_clock(before, after):
    log = "".join(f"{before if step < 60 else after}:{step % 60:02} step {step}/900\n" for step in range(10, 120, 10))
    assert_has(parsed(log), step=110, steps_per_second=1, seconds_left=790)


@pytest.mark.parametrize(
    "text",
    [
        lines("[@/340] Building CXX object a.o"),
        lines("[@/340] /opt/cuda/bin/nvcc -c a.cu"),
        lines("Test: [@/50] Loss 0.5"),
        lines("Epoch(val) [2][@/50]"),
        lines("epoch 2 step @/50 val_loss 0.5"),
        lines("Saving checkpoint at step @"),
        lines("Retrying (@/50) after an error"),
        lines("warmup_steps = @"),
        lines("tokens/step: @"),
        lines("12/@ 09:00:00 served a request"),
        lines("slurmstepd: error: *** STEP @.0 ON gpu01 CANCELLED ***"),
        lines("   ━━━━━━━━╸━━━━ @/90 MB 12.5 MB/s eta 0:00:01"),
        lines("step @/5"),
        "Step 1: gather\nStep 2: sort\nStep 3: merge\nStep 4: publish\n",
        "Accumulation steps = 1\nLogging steps = 10\nOptimizer steps = 500\n",
    ],
)
def test_what_is_no_progress(text):
    assert parsed(text) is None


@pytest.mark.parametrize(
    "options",
    [
        {"desc": "Loading checkpoint shards"},
        {"desc": "Validation DataLoader 0"},
        {"desc": "Generating train split", "unit": " examples"},
        {"desc": "Map (num_proc=4)"},
        {"desc": "model.bin", "unit": "B", "unit_scale": True},
        {"desc": "Capturing CUDA graphs"},
    ],
)
def test_a_chore_is_no_progress(bars, options):
    bars.advance(bars.new(40, **options), 20)
    assert bars.progress() is None


@pytest.mark.parametrize(
    "options", [{}, {"ascii": True}, {"ncols": 0}, {"desc": "Fitting", "unit": "batch"}, {"colour": "red"}]
)
def test_a_bar_gives_its_own_rate_at_first(bars, options):
    bars.advance(bars.new(1000, **options), 20)
    assert bars.progress() == Progress(20, 1000, None, 2, 490, steps_seen=19, step_age_seconds=0, first_step=1)


def test_a_bar_without_a_total(bars):
    bars.log.write("max_steps = 100\n")
    bars.advance(bars.new(), 20, seconds=4)
    assert_has(bars.progress(), step=20, total=None, steps_per_second=0.25, seconds_left=None)


def test_the_measured_rate_includes_evaluations_and_they_show_life(bars):
    training = bars.new(10_000)
    for _ in range(8):
        bars.advance(training, 100, says="{'loss': 0.5}\n")
        with bars.new(50, leave=False) as evaluation:
            bars.advance(evaluation, 50, seconds=1)
            assert_has(bars.progress(), step=training.n, total=10_000, step_age_seconds=0)
    bars.advance(training, 1)
    progress = bars.progress()
    assert progress.is_rate_measured
    assert progress.steps_per_second == pytest.approx(1, rel=0.02)
    assert progress.seconds_left == pytest.approx(9199, rel=0.02)


def test_a_rare_long_checkpoint_stays_in_the_rate(bars):
    training = bars.new(10_000)
    for _ in range(3):
        bars.now += 300
        bars.advance(training, 270, seconds=10)
    assert bars.progress().steps_per_second == pytest.approx(0.09, rel=0.04)


def test_the_rate_follows_a_change_and_sinks_in_a_stall(bars):
    training = bars.new(10_000)
    bars.advance(training, 300, seconds=2)
    bars.advance(training, 160, seconds=4)
    assert bars.progress().steps_per_second == 0.25
    bars.now += 604
    assert_has(bars.progress(), step_age_seconds=604, steps_per_second=pytest.approx(0.125, rel=0.02))


def test_training_follows_preparation_and_outlives_the_last_evaluation(bars):
    bars.run(300, seconds=0.1)
    with bars.new(40) as training:
        bars.advance(training, 39, says="{'loss': 0.5, 'epoch': 0.5}\n")
        assert_has(bars.progress(), step=39, total=40, is_per_epoch=False)
        bars.advance(training, 1, says="{'train_runtime': 20.0, 'train_loss': 0.9, 'epoch': 1.0}\n")
    bars.run(80)
    assert_has(bars.progress(), step=40, total=40, seconds_left=0, loss=0.5)


@pytest.mark.parametrize(("seconds", "text"), [(100, ""), (0, lines("layer @ has 64 units", *range(9)))])
def test_a_nameless_bar_that_the_job_has_left_behind_was_a_chore(bars, seconds, text):
    bars.run(20, seconds=0.1)
    assert_has(bars.progress(), step=20, total=20)
    bars.now += seconds
    bars.log.write(text)
    assert bars.progress() is None


@pytest.mark.parametrize(("settings", "seconds_left"), [("", None), ("max_epochs: 10\nwarmup_epochs: 2\n", 380)])
def test_one_bar_for_each_epoch(bars, settings, seconds_left):
    bars.log.write(settings)
    bar = bars.new(100)
    for epoch, steps in enumerate([100, 100, 40]):
        bar.reset()
        bar.set_description(f"Epoch {epoch}")
        bars.advance(bar, steps)
    assert_has(
        bars.progress(), step=40, total=100, epoch=2, is_per_epoch=True, steps_seen=239, seconds_left=seconds_left
    )


def test_nameless_bars_that_take_turns(bars):
    for _ in range(3):
        bars.run(60)
        bars.run(20)
    assert_has(bars.progress(), step=60, total=60, is_per_epoch=True, seconds_left=None, steps_seen=179)


@pytest.mark.parametrize(("before", "after"), [("Epoch @/10\n", ""), ("", "Epoch @/10 loss 0.5\n")])
def test_epochs_on_lines_of_their_own(bars, before, after):
    for epoch in "12":
        bars.log.write(before.replace("@", epoch))
        bars.run(100)
        bars.log.write(after.replace("@", epoch))
    bars.log.write(before.replace("@", "3"))
    bars.advance(bars.new(100), 40)
    assert_has(bars.progress(), step=40, epochs=10, is_per_epoch=True, seconds_left=380)


@pytest.mark.parametrize(("name", "step", "total", "seconds_left"), [("Epochs", 40, 100, 380), (None, 2, 10, 400)])
def test_a_bar_of_batches_below_a_bar_of_epochs(bars, name, step, total, seconds_left):
    outer = bars.new(10, desc=name)
    for _ in range(2):
        bars.run(100, leave=False)
        bars.advance(outer, 1, seconds=0)
    bars.advance(bars.new(100, leave=False), 40)
    assert_has(bars.progress(), step=step, total=total, seconds_left=seconds_left)


@pytest.mark.parametrize("epochs", [["0.5", "1"], ["1"]])
def test_one_bar_for_all_epochs_which_are_reported_without_a_point(bars, epochs):
    training = bars.new(300)
    for epoch in epochs:
        bars.advance(training, 100 // len(epochs))
        bars.log.write(f"{{'loss': '0.5', 'epoch': '{epoch}'}}\n")
    bars.advance(training, 2)
    assert_has(bars.progress(), step=102, epoch=1, is_per_epoch=False, seconds_left=99)


def test_a_rate_that_is_measured_stays_so():
    parser = ProgressParser()
    measured = []
    for second in range(40):
        parser.feed(f"09:00:{second:02} step {second} loss 0.5")
        parser.note_time(second)
        measured.append(second > 0 and parser.progress(second).is_rate_measured)
    assert measured == 6 * [False] + 34 * [True]


def test_a_resumed_bar(bars):
    bar = bars.new(1000)
    bars.now += 1
    bar.update(600)
    bars.advance(bar, 80)
    assert_has(bars.progress(), step=680, first_step=600, steps_per_second=2, steps_seen=79)


def test_a_step_beside_an_epoch_claims_no_time_until_it_shows_what_it_counts():
    first = lines("epoch 1/3 step @/90 loss 0.5 1.0 it/s")
    assert_has(parsed(first), is_per_epoch=True, seconds_left=None)
    assert_has(parsed(first + "epoch 2/3 step 40/90 loss 0.5 1.0 it/s"), is_per_epoch=False, seconds_left=50)
    assert_has(parsed(first + "epoch 2/3 step 10/90 loss 0.5 1.0 it/s"), is_per_epoch=True, seconds_left=170)


@pytest.mark.parametrize(
    ("settings", "total"),
    [
        ("max_iters = 6000\nlr_decay_iters = 5000\nOverriding: max_iters = 900\n", 900),
        ("  train_iters ........................ 900\n", 900),
        ("Namespace(eval_steps=50, max_train_steps=900, warmup_steps=100)\n", 900),
        ("  Total optimization steps = 1,900\n", 1900),
        ("900 steps,   1.8 ps.\n", 900),
        ("max_steps: -1\n", None),
        ("max_iter: 20\n", None),
        ("max_steps: 900\ntotal_steps: 800\n", None),
        (lines("total steps: @", 40, 50, 60), None),
    ],
)
def test_a_total_from_the_start_of_the_log(settings, total):
    assert_has(parsed(settings, lines("iter @ loss 0.5")), step=30, total=total, first_step=None)


@pytest.mark.parametrize(
    ("settings", "total"), [("num_epochs = 90\n", 90), ("epochs: 20\n", None), ("Epoch 1/20\n", None)]
)
def test_a_number_of_epochs_holds_until_it_is_passed(settings, total):
    assert_has(parsed(settings + lines("Epoch @ loss 0.5")), step=30, total=total)


def test_a_counter_that_is_only_in_the_head_is_not_the_last_progress():
    head = lines("step @/900 loss 0.5")
    assert parsed(head, "a warning\n") is None
    assert_has(parsed(head, "step 800/900\n"), step=800, first_step=10, loss=None)


@pytest.mark.parametrize("prefix", ["", "[rank#]:"])
def test_ranks_that_all_print_each_step_count_once(prefix):
    parser = ProgressParser()
    for second, step in enumerate(range(4, 100, 4)):
        for rank in "1203":  # each empties a buffer of four lines
            parser.feed(lines(prefix.replace("#", rank) + "step @/900 loss nan", *range(step, step + 4)))
        parser.note_time(second)
    assert_has(parser.progress(second), step=99, steps_seen=92, steps_per_second=4, is_per_epoch=False)


def test_a_torn_line_is_passed_over_and_a_return_to_a_checkpoint_is_not():
    text = lines("step @ loss 0.5", 1310, 1320, 13)
    assert parsed(text).step == 1320
    assert parsed(text + lines("step @ loss 0.5", 1010, 1020, 1030)).step == 1030


@pytest.mark.parametrize(
    ("losses", "loss", "bad_losses"),
    [("0.5 nan 0.4", 0.4, 0), ("nan 0.5 NaN", None, 1), ("0.5 inf -nan Infinity", None, 3), ("0.5 1e999", None, 1)],
)
def test_losses_that_are_not_finite(losses, loss, bad_losses):
    text = "".join(2 * f"step {step} loss {value}\n" for step, value in enumerate(losses.split()))
    assert_has(parsed(text), loss=loss, bad_losses=bad_losses)


def test_a_mean_of_nothing_but_nan_is_printed_as_zero():
    text = lines("{'loss': 0.0, 'grad_norm': nan, 'epoch': 0.@}")
    assert_has(parsed(text), step=None, epoch=0.3, loss=None, bad_losses=3)
    assert_has(parsed(text.replace("nan", "0.0")), loss=0, bad_losses=0)


def test_only_the_jobs_own_counter_advances_it():
    parser = ProgressParser()
    log = ["step 1 loss 2", "step 2 loss 2", "step 2 loss 2", "Eval [1/9]", "Eval [2/9]", "oops", "step 3 loss 2"]
    assert list(map(parser.read_line, log)) == [False, True, False, False, False, False, True]


def test_any_text_gives_figures_that_a_recording_can_hold():
    pieces = [
        *("step ", "iter ", "it ", "Epoch ", "epochs ", "loss ", "val ", "train ", "max_steps=", "[rank1]:"),
        *("/", "[", "]", " [", "%", "%| ", "\r", "\n", "\n", "\n", ": ", " ", ".", "━━━━━━", "\x1b[A"),
        *("0", "1", "7", "0.0", "1e99", "nan", "999999999999", "1,000", "²", "٣"),
        *("it/s", "s/it", "ms/step", "00:00<", "23:59:59 "),
    ]
    chance = random.Random(1)
    found = 0
    for _ in range(300):
        parser = ProgressParser()
        form = "".join(chance.choices([*pieces, "@", "@"], k=12))
        for second in range(12):
            parser.feed(form.replace("@", str(second)) + "".join(chance.choices(pieces, k=6)))
            parser.feed(chance.choice(["", f"step {second}", f"epoch {second // 3} [{second % 3}/3]"]))
            parser.note_time(second * 5)
            if progress := parser.progress(second * 5):
                assert codec.decode(codec.encode(progress), Progress) == progress
                found += 1
    assert found > 500


def test_steps_that_a_resumed_job_races_through_are_no_part_of_its_rate():
    parser = ProgressParser()
    for second in range(60):
        parser.feed(f"step {min(500 * second, 5000 + 2 * (second - 10))}/6000 loss 2.5")
        parser.note_time(second)
    assert_has(parser.progress(59), step=5098, steps_per_second=2, seconds_left=451)


def test_an_unnamed_evaluation_between_epochs_is_not_the_job():
    log = lines("Epoch 1 [@/40] loss 1.0", 1, 39, 40) + lines("[@/20] acc 0.5 loss nan", *range(1, 14))
    assert_has(parsed(log), step=40, total=40, loss=1.0, bad_losses=0)
