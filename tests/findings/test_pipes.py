"""What limits a busy GPU, how many more processes would fit, and `precision`."""

import pytest

from gputui.availability.room import room_for_more, what_limits
from gputui.base.units import GIB
from gputui.model.progress import Progress
from tests.findings.stories import HOT, findings, resting, samples, spinning, training
from tests.timelines import START, built, gpu, process, watched


def pipes(index=0, sm=90, tensor=0, dram=15, fp32=5, fp64=0, pcie=2, **values):
    figures = {"sm": sm, "tensor": tensor, "dram": dram, "fp32": fp32, "fp64": fp64, "pcie": pcie}
    return training(index, **{f"{name}_activity_percent": value for name, value in figures.items()}, **values)


def job_of(at, seconds=200):
    (job,) = built(samples(at, seconds, 4)).build(None).per_job
    return job


def history_of(card):
    (history,) = watched(samples(lambda t: [card], 20)).history.hosts["gpu01"].gpus
    return history


LIMITS = {
    "tensor cores": (pipes(tensor=58, dram=37), "tensor", "its tensor cores: 58% in use"),
    "decoding": (pipes(tensor=6, dram=72, sm=45), "memory", "memory bandwidth: 72% in use"),
    "FP32": (pipes(fp32=68), "fp32", "FP32 arithmetic: 68% in use"),
    "FP64": (pipes(fp64=81, fp32=9), "fp64", "FP64 arithmetic: 81% in use"),
    "copies": (pipes(util=25, sm=14, pcie=77), "pcie", "the link is 77% full, and the SMs are 14% active"),
    "small kernels": (pipes(sm=24, tensor=4), "small_kernels", "only 24% of its SMs"),
    "a recording with no DRAM": (pipes(tensor=60, dram=None, fp32=None), "tensor", "60% in use"),
    "no counters, much traffic": (training(memory_bandwidth_percent=91), "memory", "Probably limited by memory"),
    "no counters, little power": (training(memory_bandwidth_percent=9, power_watts=190.0), "small_kernels", "190W of 700W"),
    "no counters, all the power": (training(power_watts=689.0), "power", "689W of 700W"),
}  # fmt: skip
UNCLEAR = {
    "two pipes alike": pipes(tensor=62, dram=55),
    "no pipe half full": pipes(tensor=35, dram=20),
    "not busy": pipes(util=55, tensor=52),
    "copies behind its work": pipes(pcie=70, tensor=30),
    "few SMs, but a fair part of the bandwidth": pipes(sm=25, dram=40),
    "spinning": spinning(sm_activity_percent=9, tensor_activity_percent=0, dram_activity_percent=0),
    "no counters, nothing extreme": training(),
    "no counters, no traffic known": gpu(power_watts=300.0),
    "no counters, held back": training(memory_bandwidth_percent=9, power_watts=190.0, **HOT),
    "at rest": resting(),
}


@pytest.mark.parametrize("name", LIMITS)
def test_details_and_the_report_name_the_same_limit(name):
    card, kind, words = LIMITS[name]
    found = job_of(lambda t: [card]).bottleneck
    assert found.kind == kind
    assert words in found.message
    assert what_limits(history_of(card), card, START + 18) == found.message


@pytest.mark.parametrize("name", UNCLEAR)
def test_nothing_is_said_where_the_evidence_is_unclear(name):
    card = UNCLEAR[name]
    assert job_of(lambda t: [card]).bottleneck is None
    assert what_limits(history_of(card), card, START + 18) is None


def test_a_start_up_does_not_water_the_limit_down():
    at_rest = pipes(util=0, sm=0, dram=0, fp32=0, power_watts=118.0, memory_bandwidth_percent=0)
    job = job_of(lambda t: [at_rest if t < 200 else pipes(tensor=70)], 400)
    assert job.bottleneck.message.startswith("Limited by its tensor cores: 70% in use")


def test_a_job_has_a_limit_only_if_each_of_its_gpus_has_it():
    assert job_of(lambda t: [pipes(0, tensor=90), pipes(1, tensor=70)]).bottleneck.message.count("80% in use")
    assert job_of(lambda t: [pipes(0, tensor=90), pipes(1, tensor=20)]).bottleneck is None


@pytest.mark.parametrize(
    ("values", "count", "in_memory", "message"),
    [
        ({"sm": 22, "util": 95}, 3, 7, "3 more processes of this size would fit, with MPS."),
        ({"sm": 22, "dram": 38, "util": 95}, 1, 7, "1 more process of this size would fit, with MPS."),
        ({"sm": 8, "dram": 4, "memory_used_bytes": 25 * GIB}, 2, 2, "2 more processes of this size would fit, with MPS."),
        ({"sm": 90}, 0, 7, "7 more processes of this size would fit in memory, though they may slow each other."),
        ({"sm": 22, "memory_used_bytes": 41 * GIB}, 0, 0, "Another process of this size would not fit in memory."),
    ],
)  # fmt: skip
def test_how_many_more_would_fit(values, count, in_memory, message):
    card = pipes(**{"memory_used_bytes": 10 * GIB, "process_count": 1, **values})
    room = job_of(lambda t: [card]).room
    assert (room.count, room.count_in_memory, room.message) == (count, in_memory, message)
    assert room_for_more(history_of(card), card, START + 18).endswith(message)


def test_no_room_is_drawn_from_memory_that_a_library_reserves():
    card = pipes(sm=22, memory_used_bytes=20 * GIB)
    assert job_of(lambda t: ([card], [process(command="vllm serve model")])).room is None


def precision_notes(card, *processes):
    found = findings(lambda t: ([card], list(processes)), 200, 4)
    return [each for each in found if each.kind == "precision"]


def test_training_in_fp32_is_told_of_tf32_and_bf16():
    (note,) = precision_notes(pipes(fp32=68), process())
    assert (note.severity, note.gpus, note.pids, note.until) == ("note", (0,), (100,), None)
    assert note.message == "GPU 0 trains in FP32: that pipe is 68% busy, and its tensor cores 0%."
    assert "TF32 or bf16" in note.advice


def test_training_in_fp64_is_told_to_look_for_doubles():
    (note,) = precision_notes(pipes(fp64=33), process())
    assert "trains in FP64: that pipe is 33% busy" in note.message
    assert "float64" in note.advice


LOSS = {"progress": Progress(step=5, loss=2.5)}
TORCHRUN = {"rank": 0, "rank_group": "master gpu01:29500"}


@pytest.mark.parametrize(
    ("command", "values", "is_training"),
    [
        ("python -m lab.run_pretraining", {}, True),
        ("./train_gpt2fp32cu", {}, True),
        ("python /env/bin/yolo train data=coco.yaml", {}, True),
        ("python main.py", LOSS, True),
        ("python main.py", {**TORCHRUN, "worker_count": 4}, True),
        ("python main.py", {}, False),
        ("python main.py", TORCHRUN, False),
        ("python main.py", {"rank": 0, "rank_group": "mpi 7", "worker_count": 4}, False),
        ("python main.py --split train", {}, False),
        ("python /data/train/strain.py", {}, False),
        ("python constrained_run.py", {}, False),
        ("python simulate.py", LOSS, False),
        ("python run_md.py", {**TORCHRUN, "worker_count": 4}, False),
        ("python evaluate.py", LOSS, False),
        ("gmx mdrun -deffnm train", {}, False),
        ("./beamline", LOSS, False),
    ],
)
def test_only_a_training_job_is_told(command, values, is_training):
    assert len(precision_notes(pipes(fp32=68), process(command=command, **values))) == is_training


@pytest.mark.parametrize(
    "card",
    [
        pipes(fp32=68, tensor=12),
        pipes(fp32=25),
        pipes(fp32=68, dram=55),
        pipes(fp32=42, dram=40),
        pipes(fp32=68, tensor=None),
        pipes(fp32=68, dram=None, memory_bandwidth_percent=None),
        pipes(fp32=68, process_count=2),
    ],
    ids=["mixed", "light", "bound by memory", "memory leads", "tensor unknown", "memory unknown", "shared"],
)
def test_no_note_on_precision_without_plain_evidence(card):
    assert precision_notes(card, process()) == []


def test_tensor_cores_that_were_read_only_after_the_work_are_not_said_to_be_unused():
    def at(t):
        return [pipes(fp32=68, tensor=None) if t < 200 else resting(tensor_activity_percent=0)]

    assert findings(at, 260, 4) == []


def test_pipes_that_a_neighbour_kept_busy_are_not_the_jobs():
    def at(t):
        if t < 360:
            return [pipes(fp32=80, process_count=2)], [process(), process(200, job="8", command="gmx mdrun")]
        return [pipes(fp32=5, process_count=1)], [process()]

    report = built(samples(at, 400, 4)).build(None)
    assert report.findings == []
    assert [job.bottleneck for job in report.per_job] == [None, None]
