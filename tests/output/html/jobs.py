"""Made-up jobs for pages."""

import random

from gputui.base.units import GIB
from gputui.model.ending import Ending
from gputui.recording.format import Header
from gputui.recording.writer import Writer
from tests.timelines import gpu, process, snapshot

HOSTILE = "</title></style><script>document.title='x'</script><img src=x onerror=alert(1)>\"'&amp;`<b>`"
LIMITS = {"job_cores": 32, "job_memory_limit_bytes": 256 * GIB, "time_limit_seconds": 4 * 3600}


def training(folder, hosts=1, gpu_count=4, seconds=5400, interval=15, slow=None, ending=None):
    """It starts up, trains, and waits for rank 0's checkpoints. `slow` is a (host, GPU) that is starved instead."""
    noise = random.Random(hosts).randint
    for host in range(hosts):
        writer = Writer(folder, Header.new("run", "8054170", "torchrun train.py", "games"), False, print)
        for now in range(0, seconds + 1, interval):
            saving = slow is None and now > 600 and now % 900 >= 600
            gpus, processes = [], []
            for index in range(gpu_count):
                rank = host * gpu_count + index
                util, watts, bandwidth = noise(88, 99), noise(500, 570), noise(35, 50)
                if now < 240 or (saving and rank == 0):
                    util, watts, bandwidth = 0, noise(118, 122), 0
                elif saving:
                    util, watts, bandwidth = 100, noise(146, 150), 0
                elif (host, index) == slow:
                    util, watts = noise(20, 40), noise(220, 280)
                memory = (2 if now < 120 else 42) * GIB
                gpus.append(gpu(index, util, uuid=f"GPU-{rank:08x}", power_watts=watts, memory_bandwidth_percent=bandwidth, memory_used_bytes=memory))  # fmt: skip
                processes.append(
                    process(
                        4100 + rank, index, job="8054170", command="python train.py --config llm.yaml", rank=rank,
                        rank_group="8054170.0", utilization_percent=util, gpu_memory_bytes=memory, running_seconds=now,
                        cpu_percent=100.0, worker_cpu_percent=util * 1.5, host_memory_bytes=9 * GIB,
                        job_memory_bytes=min(4 + now // 10, 52) * GIB, **LIMITS,
                    )
                )  # fmt: skip
            writer.add(snapshot(9 * 3600 + now, gpus, processes, f"gpu{host + 1:02}", interval))
        writer.end(ending or Ending(0))
        writer.close()
    return folder


def hostile(folder):
    for job in (HOSTILE, "../../7", "index"):
        writer = Writer(folder, Header.new("run", job, HOSTILE, HOSTILE), False, print)
        for now in range(0, 900, 60):
            held = process(job=job, user=HOSTILE, command=HOSTILE + "x" * 500, utilization_percent=9)
            writer.add(snapshot(now, [gpu(name=HOSTILE, util=9)], [held], HOSTILE + job, 60))
        writer.close()
    return folder
