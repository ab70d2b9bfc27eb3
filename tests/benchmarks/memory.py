"""The live view's memory over a simulated day: python -m tests.benchmarks.memory busy|huge"""

import asyncio
import sys

import psutil

from tests.benchmarks.synthetic import snapshots
from tests.tui.screens import screen_of

SIZES = {"busy": (8, 4), "huge": (16, 64)}


async def simulate(scenario):
    async with screen_of([], (160, 50)) as screen:
        for second, snapshot in enumerate(snapshots(*SIZES[scenario], 1, 86400, lifetime=3600)):
            screen.state.feed.add(snapshot)
            if second % 120 == 0:
                await screen.add()
            if second % (3 * 3600) == 0:
                print(
                    f"{scenario} after {second // 3600:2} h: {psutil.Process().memory_info().rss / 2**20:.0f} MiB",
                    file=sys.__stdout__,
                    flush=True,
                )


if __name__ == "__main__":
    asyncio.run(simulate(sys.argv[1]))
