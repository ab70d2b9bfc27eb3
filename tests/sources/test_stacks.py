"""Asking hosts for stacks."""

from gputui.model.columns import Row
from gputui.model.profile import Profile, Share
from gputui.model.requests import Answer
from gputui.model.stacks import Stack, Thread
from gputui.sources.local import _unless_at_work
from gputui.sources.source import Source
from gputui.sources.stacks import Profiling, ask_for_stacks
from tests.timelines import gpu, process, snapshot


class Hosts(Source):
    def __init__(self):
        super().__init__()
        self.asked = []

    def ask(self, host, request, reply):
        self.asked.append((host, len(request.processes)))
        if host == "dead":
            reply(Answer(error="the host did not answer"))
        else:
            reply(Answer(stacks=tuple(Stack(pid, "kernel", False, (Thread(pid),)) for pid, _ in request.processes)))


def test_many_processes_are_asked_for_in_parts_and_a_dead_host_once():
    source, results = Hosts(), []
    rows = [Row(host, process(pid, gpu), False) for host in ("dead", "gpu01") for pid in range(150) for gpu in (0, 1)]
    ask_for_stacks(source, rows, results.append)
    (groups,) = results
    assert source.asked == [("dead", 64), ("gpu01", 64), ("gpu01", 64), ("gpu01", 22)]
    assert [(len(group.processes), group.error) for group in groups] == [(150, None), (150, "the host did not answer")]


def test_no_rows_still_get_an_answer():
    results = []
    ask_for_stacks(Hosts(), [], results.append)
    assert results == [[]]


def test_a_thread_in_one_call_is_not_called_still_while_its_gpu_works():
    working, spinning = gpu(0, 100), gpu(1, 100, memory_bandwidth_percent=0, power_watts=100)
    node = snapshot(0, [working, spinning, gpu(2, 0)], [process(pid, pid) for pid in range(3)])
    stacks = _unless_at_work(tuple(Stack(pid, "python", False) for pid in range(3)), node)
    assert [stack.moved for stack in stacks] == [None, False, False]


class Sampler(Source):
    def __init__(self):
        super().__init__()
        self.replies = []

    def ask(self, host, request, reply):
        profiles = tuple(Profile(pid, request.seconds, (Share("gpu", 40 * request.seconds),)) for pid, _ in request.processes)  # fmt: skip
        self.replies.append(lambda: reply(Answer(profiles=profiles)))


def test_it_can_be_stopped_between_two_rounds():
    source = Sampler()
    profiling = Profiling(source, [Row("gpu01", process(), True)])
    profiling.start([2, 3, 5], profiling.stop)
    while source.replies:
        source.replies.pop()()
    assert (profiling.is_done, profiling.groups[0].samples) == (True, 200)


def test_shares_firm_up_with_each_round_until_it_is_stopped():
    source, seen = Sampler(), []
    profiling = Profiling(source, [Row("gpu01", process(), True)])
    profiling.start([2, 3, 5], lambda: seen.append((profiling.groups[0].samples, profiling.is_done)))
    source.replies.pop()()
    profiling.stop()
    source.replies.pop()()
    assert (seen, source.replies) == ([(80, False), (200, True)], [])
