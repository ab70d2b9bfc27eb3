import json
import subprocess
import sys

from tests.standin.node import Scenario
from tests.standin.scenarios import gpu

PROGRAM = """
import sys
from gputui.model import codec
from gputui.sources.local import Local
from gputui.sources.stream import Stream

source = Local(1)
assert source.backfill() == []
snapshots = Stream(source, print).read()
first = next(snapshots)
sys.stdout.buffer.write(codec.encode([first.time - each.time for each in source.backfill()]))
sys.stdout.buffer.write(codec.encode(source.backfill()))
next(snapshots)
"""


def test_the_drivers_history_comes_as_one_snapshot_a_second(node):
    gpus = [
        gpu(0, "card", 16000, 250, utilization=84, power=220_000),
        gpu(1, "no history", 16000, 250, utilization=None, power=None),
        gpu(2, "lost", 16000, 250, all="!15"),
        gpu(3, "junk", 16000, 35, utilization=4000, power=588_000),
    ]
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=node(Scenario(gpus)).env, timeout=60)
    ages, snapshots = map(json.loads, output.splitlines()[-2:])
    assert len(ages) >= 10  # the stand-in keeps 16 s, the older half at half the value
    assert ages == list(range(len(ages), 0, -1))

    def figures(snapshot):
        return [(each["index"], each["utilization_percent"], each["power_watts"]) for each in snapshot["gpus"]]

    assert figures(snapshots[0]) == [(0, 42, 110), (3, None, None)]
    assert figures(snapshots[-1]) == [(0, 84, 220), (3, None, None)]
