import queue
import threading

from gputui.collect.details import DetailsReader
from gputui.model.requests import Inspect, MeasurePcie
from gputui.sources.local import Local


def refuse(*_):
    raise RuntimeError("can't start new thread")


def answers(source, request, count):
    replies = queue.SimpleQueue()
    for _ in range(count):
        source.ask("", request, replies.put)
        yield replies.get(timeout=30)


def test_a_request_that_fails_is_answered_and_gives_its_slot_back(monkeypatch):
    source = Local(1)
    monkeypatch.setattr(DetailsReader, "answer", refuse)
    errors = [answer.error for answer in answers(source, Inspect(1, 1), 10)]
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        errors += [answer.error for answer in answers(source, Inspect(1, 1), 10)]
    assert [error[:32] for error in errors] == ["ran out of processes and threads"] * 20
    assert [answer.error for answer in answers(source, MeasurePcie(0), 1)] == [None]
