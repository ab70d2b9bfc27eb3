"""A bystander in the job's process group, which reports each signal that it gets.

It is run as a program of its own, with the numbers of the signals as arguments. It writes a byte
for each signal, and wakes its parent. It answers each byte of input with a zero, by which time
every earlier signal has been reported.
"""

import os
import signal
import sys
from contextlib import suppress


def main() -> None:
    parent = os.getppid()
    numbers = list(map(int, sys.argv[1:]))

    def wake_parent(*_: object) -> None:
        if os.getppid() == parent:
            os.kill(parent, signal.SIGCHLD)

    os.set_blocking(1, False)
    signal.set_wakeup_fd(1)
    for number in numbers:
        signal.signal(number, wake_parent)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, numbers)
    while os.read(0, 1):
        with suppress(BlockingIOError):
            os.write(1, b"\0")


if __name__ == "__main__":
    main()
