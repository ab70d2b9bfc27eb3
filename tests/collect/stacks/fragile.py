"""A program with a thread in each call that a pause would break. Like many in C, it retries none.

It prints each call's name and thread, then "ready". A line of input lets the calls end, and it prints how they did.
"""

import ctypes
import errno
import os
import select
import signal
import socket
import struct
import sys
import threading
from ctypes import byref, c_char_p, c_long, c_void_p

libc = ctypes.CDLL(None, use_errno=True)
HOUR = struct.pack("ll", 3600, 0)
BUFFER = ctypes.create_string_buffer(1 << 20)
PIECE = (c_long * 2)(ctypes.addressof(BUFFER), 1)
MESSAGE = (c_long * 8)(0, 0, ctypes.addressof(PIECE), 1)  # a msghdr, or an mmsghdr
calls = {}  # for each, what to call and what makes it return
kept = []


def add(name, release, *arguments):
    calls[name] = (lambda: getattr(libc, name.split()[0])(*arguments), release)


def with_time_outs(end):
    for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
        end.setsockopt(socket.SOL_SOCKET, option, HOUR)
    kept.append(end)
    return end


def add_input(name, *arguments):
    near, far = socket.socketpair()
    add(name, lambda: far.send(b"x"), with_time_outs(near).fileno(), *arguments)


def add_output(name, *arguments):
    near, far = socket.socketpair()
    while libc.send(near.fileno(), BUFFER, 4096, socket.MSG_DONTWAIT) > 0:
        pass
    add(name, lambda: far.recv(1 << 24), with_time_outs(near).fileno(), *arguments)


def listener(name):
    server = with_time_outs(socket.socket(socket.AF_UNIX))
    server.bind(f"\0fragile {os.getpid()} {name}")
    server.listen(0)
    return server


def connect_to(server):
    with_time_outs(socket.socket(socket.AF_UNIX)).connect(server.getsockname())


def add_connections():
    for name in ("accept", "accept4"):
        server = listener(name)
        add(name, lambda server=server: connect_to(server), server.fileno(), None, None, 0)
    full = listener("connect")
    connect_to(full)
    address = struct.pack("H", socket.AF_UNIX) + full.getsockname()
    client = with_time_outs(socket.socket(socket.AF_UNIX))
    add("connect", lambda: kept.append(full.accept()), client.fileno(), c_char_p(address), len(address))


def add_epoll(name, *arguments):
    poller, (reading, writing) = select.epoll(), os.pipe()
    poller.register(reading, select.EPOLLIN)
    kept.append(poller)
    add(name, lambda: os.write(writing, b"x"), poller.fileno(), BUFFER, 1, -1, *arguments)


def add_signal(name, number, *arguments):
    signal.pthread_sigmask(signal.SIG_BLOCK, [number])
    wanted = (c_long * 16)(1 << number - 1)
    add(name, lambda: os.kill(os.getpid(), number), byref(wanted), None, *arguments)


def add_semaphore(name, semaphores, place, *arguments):
    down, up = (struct.pack("hhh", place, change, 0) for change in (-1, 1))
    add(name, lambda: libc.semop(semaphores, up, 1), semaphores, down, 1, *arguments)


def work(name, results):
    result = calls[name][0]()
    results[name] = "ok" if result >= 0 else errno.errorcode[ctypes.get_errno()]


def main(semaphores):
    for name in ("recv", "recvfrom", "read"):
        add_input(name, BUFFER, 1, 0, None, None)
    add_input("recvmsg", MESSAGE, 0)
    add_input("recvmmsg", MESSAGE, 1, 0, None)
    for name in ("send", "sendto", "write"):
        add_output(name, BUFFER, 1, 0, c_void_p(), 0)
    add_output("sendmsg", MESSAGE, 0)
    add_connections()
    add_epoll("epoll_wait")
    add_epoll("epoll_pwait", None)
    add_signal("sigwaitinfo", signal.SIGUSR1)
    add_signal("sigtimedwait", signal.SIGUSR2, HOUR)
    add_semaphore("semop", semaphores, 0)
    add_semaphore("semtimedop", semaphores, 1, HOUR)
    results = {}
    threads = {name: threading.Thread(target=work, args=[name, results], daemon=True) for name in calls}
    for name, thread in threads.items():
        thread.start()
        print(name, thread.native_id)
    print("ready", flush=True)
    sys.stdin.readline()
    for name, thread in threads.items():
        calls[name][1]()
        thread.join()
        print(name, results[name])


if __name__ == "__main__":
    semaphores = libc.semget(0, 2, 0o600)
    try:
        main(semaphores)
    finally:
        libc.semctl(semaphores, 0, 0)  # removes them
