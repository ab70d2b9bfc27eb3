"""A program that prints the native stacks of some threads as JSON: `tracer.py PID THREAD...`.

Pausing a thread makes some calls fail with EINTR, such as epoll_wait and the others in signal(7), and
cuts a long write short. So a thread is paused only if it computes or is in a call that is known to
resume. Should it enter another call just before the pause, that call is restarted. ARM64 gives no way
to restart one, so nothing is paused there.

A sleeping thread that is not paused is read from the two registers that /proc shows. Its stack ends
early where it takes a third to go on.

This runs as a process of its own, since the kernel lets a thread go on as soon as its tracer ends,
however that happens. It imports nothing of gputui.
"""

from __future__ import annotations

import ctypes
import errno
import json
import os
import struct
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import CFUNCTYPE, byref, c_bool, c_char_p, c_int, c_int64, c_long, c_uint64, c_void_p
from typing import Any

MOST_FRAMES = 200
_LOOKS = 10  # a thread that goes in and out of a call is seldom outside it at every look
_SECONDS_BETWEEN_LOOKS = 0.003

_X86_64, _ARM64 = 62, 183  # in an ELF header
_STACK_POINTER = {_X86_64: 7, _ARM64: 31}  # as DWARF numbers the registers
_ADDRESS_BITS = 2**48 - 1  # ARM64 signs a return address in the bits above

# System calls, by their numbers on x86-64.
_NO_CALL, _READ, _CLOSE = -1, 0, 3
_CALLS_THAT_RESUME = {
    7: "poll",
    23: "select",
    34: "pause",
    35: "nanosleep",
    61: "wait4",
    73: "flock",
    130: "rt_sigsuspend",
    202: "futex",
    219: "restart_syscall",
    230: "clock_nanosleep",
    247: "waitid",
    270: "pselect6",
    271: "ppoll",
}
_RESTART_UNLESS_HANDLED = 514  # the kernel's ERESTARTNOHAND

_GET_REGISTERS, _SET_REGISTERS, _DETACH, _SEIZE, _INTERRUPT = 12, 13, 17, 0x4206, 0x4207
_ANY_THREAD = 0x40000000  # __WALL
# Places in the kernel's user_regs_struct.
_RESULT, _CALL, _PROGRAM_COUNTER, _REGISTER_COUNT = 10, 15, 16, 27
_IN_DWARF_ORDER = (10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16)

_libc = ctypes.CDLL(None, use_errno=True)


def _ptrace(request: int, thread: int, data: int = 0) -> None:
    if _libc.ptrace(*map(c_long, (request, thread, 0, data))) == -1:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))


@contextmanager
def _paused(thread: int) -> Iterator[list[int]]:
    """Gives its registers."""
    _ptrace(_SEIZE, thread)  # which, unlike PTRACE_ATTACH, sends no SIGSTOP
    _ptrace(_INTERRUPT, thread)
    _, status = os.waitpid(thread, _ANY_THREAD)
    is_our_pause = status >> 16
    its_own_signal = 0 if is_our_pause else os.WSTOPSIG(status)
    try:
        registers = (c_int64 * _REGISTER_COUNT)()
        _ptrace(_GET_REGISTERS, thread, ctypes.addressof(registers))
        # close takes effect even when it fails, and must not be done twice.
        if registers[_RESULT] == -errno.EINTR and registers[_CALL] not in (_NO_CALL, _CLOSE):
            registers[_RESULT] = -_RESTART_UNLESS_HANDLED
            _ptrace(_SET_REGISTERS, thread, ctypes.addressof(registers))
        yield list(registers)
    finally:
        _ptrace(_DETACH, thread, its_own_signal)


class Tracer:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        with open(f"/proc/{pid}/exe", "rb") as program:
            (self._machine,) = struct.unpack("<18xH", program.read(20))
        if self._machine not in _STACK_POINTER:
            sys.exit("only programs for x86-64 and ARM64 are known")
        self._unwinder = Unwinder(pid)

    def trace(self, threads: list[int]) -> dict[int, list[tuple[str, str]]]:
        """Each frame's function and library, innermost first."""
        pausable = threads
        for _ in range(_LOOKS):
            pausable = list(filter(self._may_pause, pausable))
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        stacks = {}
        for thread in threads:
            with suppress(ProcessLookupError):
                if thread in pausable and self._may_pause(thread):
                    stacks[thread] = self._read_paused(thread)
                else:
                    stacks[thread] = self._read_asleep(thread)
        # Names are slow to find, and by now no thread waits for them.
        names = {address: self._unwinder.name(address) for address in set().union(*stacks.values())}
        return {thread: [names[address] for address in stack] for thread, stack in stacks.items()}

    def _call_of(self, thread: int) -> list[str]:
        """The word "running", or else its number, any arguments, the stack pointer and the program counter."""
        try:
            with open(f"/proc/{self._pid}/task/{thread}/syscall") as file:
                return file.read().split()
        except OSError:
            return []

    def _may_pause(self, thread: int) -> bool:
        call = self._call_of(thread)
        if self._machine != _X86_64 or not call:
            return False
        if call == ["running"]:
            return True
        if int(call[0]) == _READ:  # from a socket with a time-out, it would fail
            with suppress(OSError):
                return os.readlink(f"/proc/{self._pid}/fd/{int(call[1], 16)}").startswith("pipe:")
        return int(call[0]) in _CALLS_THAT_RESUME

    def _read_paused(self, thread: int) -> list[int]:
        with _paused(thread) as registers:
            by_number = {number: registers[place] for number, place in enumerate(_IN_DWARF_ORDER)}
            return self._unwinder.addresses(registers[_PROGRAM_COUNTER], by_number)

    def _read_asleep(self, thread: int) -> list[int]:
        call = self._call_of(thread)
        if call in ([], ["running"]):
            return []
        stack_pointer, program_counter = (int(word, 16) for word in call[-2:])
        registers = {_STACK_POINTER[self._machine]: stack_pointer}
        addresses = self._unwinder.addresses(program_counter, registers)
        if self._call_of(thread) != call:  # it woke, and its stack may have changed under us
            return []
        return addresses


class Unwinder:
    """libdw, from elfutils. Given registers, it follows a stack, and it never pauses anything itself."""

    def __init__(self, pid: int) -> None:
        try:
            self._dw = dw = ctypes.CDLL("libdw.so.1")
        except OSError:
            sys.exit("libdw, from the package elfutils, is not installed on that host")
        dw.dwfl_begin.restype = dw.dwfl_addrmodule.restype = c_void_p
        dw.dwfl_module_addrname.restype = dw.dwfl_module_info.restype = c_char_p
        dw.dwfl_errmsg.restype = c_char_p
        dw.dwfl_attach_state.restype = c_bool
        self._pid = pid
        self._memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
        self._program_counter = 0
        self._registers: dict[int, int] = {}
        # Dwfl_Callbacks and Dwfl_Thread_Callbacks, which must live as long as the session.
        self._finders = _functions(dw.dwfl_linux_proc_find_elf, dw.dwfl_standard_find_debuginfo)
        self._callbacks = (
            _callback(0, lambda: False),  # next_thread
            _callback(0, lambda: True),  # get_thread
            _callback(3, self._read_word),
            _callback(1, self._give_registers),
        )
        self._readers = _functions(*self._callbacks)
        self._session = c_void_p(dw.dwfl_begin(self._finders))
        dw.dwfl_linux_proc_report(self._session, pid)
        dw.dwfl_report_end(self._session, None, None)
        if not dw.dwfl_attach_state(self._session, None, pid, self._readers, None):
            sys.exit(f"libdw says: {os.fsdecode(dw.dwfl_errmsg(-1))}")

    def _read_word(self, _: int, address: int, result: int) -> bool:
        try:
            word = os.pread(self._memory, 8, address)
        except (OSError, OverflowError):
            return False
        c_uint64.from_address(result).value = int.from_bytes(word, "little") & _ADDRESS_BITS
        return True

    def _give_registers(self, thread: int) -> bool:
        for number, value in self._registers.items():
            self._dw.dwfl_thread_state_registers(
                c_void_p(thread), number, 1, byref(c_uint64(value))
            )
        self._dw.dwfl_thread_state_register_pc(c_void_p(thread), c_uint64(self._program_counter))
        return True

    def addresses(self, program_counter: int, registers: dict[int, int]) -> list[int]:
        """Innermost first."""
        self._program_counter, self._registers = program_counter, registers
        addresses: list[int] = []

        def take(frame: int) -> bool:
            """Returns whether to stop."""
            address, is_exact = c_uint64(), c_bool()
            self._dw.dwfl_frame_pc(c_void_p(frame), byref(address), byref(is_exact))
            # A return address can lie past the end of the function that made the call.
            addresses.append(address.value if is_exact else address.value - 1)
            return len(addresses) == MOST_FRAMES

        self._dw.dwfl_getthread_frames(self._session, self._pid, _callback(1, take), None)
        return addresses

    def name(self, address: int) -> tuple[str, str]:
        """The function and its library."""
        module = c_void_p(self._dw.dwfl_addrmodule(self._session, c_uint64(address)))
        if not module:
            return "", ""
        symbol = self._dw.dwfl_module_addrname(module, c_uint64(address)) or b""
        library = self._dw.dwfl_module_info(module, *[None] * 7) or b""
        without_version = symbol.partition(b"@")[0]
        return os.fsdecode(_demangled(without_version)), os.fsdecode(library)


def _callback(arguments: int, function: Callable[..., bool]) -> Any:
    """For C to call. It is given that many of the first arguments."""
    return CFUNCTYPE(c_int, *[c_uint64] * arguments)(function)


def _functions(*functions: Any) -> Any:
    """A C struct of pointers to functions, with null for those that follow."""
    return (c_void_p * 8)(*(ctypes.cast(function, c_void_p) for function in functions))


def _demangled(symbol: bytes) -> bytes:
    if symbol.startswith(b"_Z"):
        with suppress(OSError):
            demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
            demangle.restype = c_char_p
            return demangle(symbol, None, None, None) or symbol
    return symbol


if __name__ == "__main__":
    process, *chosen = map(int, sys.argv[1:])
    try:
        print(json.dumps(Tracer(process).trace(chosen)))
    except OSError as failure:
        sys.exit(failure.strerror)
