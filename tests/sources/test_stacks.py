"""Asking hosts for stacks."""

from gputui.model.columns import Row
from gputui.model.requests import Answer
from gputui.model.stacks import Stack, Thread
from gputui.sources.source import Source
from gputui.sources.stacks import ask_for_stacks
from tests.timelines import process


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
