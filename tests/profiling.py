"""A source that answers requests for profiles in made-up time, and a job's ranks to ask it about."""

from gputui.model.profile import Profile, Share
from gputui.model.query import Query
from gputui.model.requests import Answer
from gputui.pipeline import Pipeline
from gputui.sources.profiler import Profiler
from gputui.sources.source import Source
from tests.timelines import ME, START, gpu, process, snapshot

SPINNING = {"memory_bandwidth_percent": 0, "power_watts": 130.0}


def share(kind, samples, function="main", line=61, waits_on=None, file="/home/u/train.py"):
    return Share(kind, samples, function, file, line, waits_on)


def my_ranks(seconds, loads, host="gpu01", first=0, interval=5, **values):
    """Each load is a rank's utilization, or "spins"."""
    gpus = [
        gpu(index, 100, **SPINNING) if load == "spins" else gpu(index, load, memory_bandwidth_percent=load // 2)
        for index, load in enumerate(loads)
    ]
    mine = {"uid": ME, "cpu_percent": 30.0, "stacks_readable": True, **values}
    ranks = [process(100 + each.index, each.index, rank=first + each.index, **mine) for each in gpus]
    return snapshot(seconds, gpus, ranks, host, interval)


class Watch(Source):
    """`spends(seconds, pid)` gives a process's shares, or its whole profile."""

    def __init__(self, spends, cpu_seconds=0.1, query=None, sinks=()):
        super().__init__()
        self.spends, self.cpu_seconds = spends, cpu_seconds
        self.pipeline = Pipeline(120, sinks=sinks)
        self.profiler = Profiler(self, query or Query(), 120)
        self.asked_at = []
        self.recorded = []
        self.now = 0

    def ask(self, host, request, reply):
        self.asked_at.append(self.now)
        profiles = []
        for pid, _ in request.processes:
            spent = self.spends(self.now, pid)
            profiles.append(spent if isinstance(spent, Profile) else Profile(pid, request.seconds, tuple(spent)))
        reply(Answer(profiles=tuple(profiles), cpu_seconds=self.cpu_seconds))

    def see(self, snapshots):
        for sample in snapshots:
            self.now = sample.time - START
            self.recorded.append(self.profiler.attach(sample))
            self.pipeline.add(self.recorded[-1])
            self.profiler.consider(self.pipeline, sample.host)
        return self
