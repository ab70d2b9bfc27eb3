from gputui.sources.demo.source import Demo
from tests.timelines import story


def test_the_demo_opens_on_one_of_each_trouble():
    earlier = Demo(None).earlier()
    found = {(each.kind, each.gpus, each.cause) for each in story(earlier)}
    assert found == {
        ("stalled", (2, 3), None),
        ("underused", (4,), "workers"),
        ("shallow", (5,), None),
        ("idle", (6,), None),
        ("leftover", (6,), None),
        ("precision", (6,), None),
        ("overrun", (4,), None),
        ("diverged", (5,), None),
        ("slowed", (5,), None),
    }
    assert [gpu.index for gpu in earlier[-1].gpus if gpu.free] == [7]
