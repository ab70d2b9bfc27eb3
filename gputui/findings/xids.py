"""What each Xid means, and the first step that NVIDIA's Xid catalogue gives for it.

The catalogue was read as https://github.com/leptonai/gpud carries it.
"""

from __future__ import annotations

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple


class Step(IntEnum):
    """Mildest first. Of several Xids, the last step here is the one to take."""

    NOTHING = 0
    DEBUG_PROGRAM = 1
    RESTART_PROGRAM = 2
    LOOK_UP = 3
    REPORT = 4
    RESET_GPU = 5
    RESTART_MACHINE = 6


class Xid(NamedTuple):
    meaning: str
    step: Step


MEMORY_XIDS = frozenset({48, 63, 64, 94, 95, 140, 171, 172})
RECOVERY_XID = 154
_NOT_LISTED = Xid("a code that gputui does not know", Step.LOOK_UP)

_COPY_ENGINES = (39, 40, 41, 70, 71, 72, 75, 76, 77, 85, *range(126, 136))
_MEDIA_ENGINES = (47, 60, 65, 68, 73, 82, 83, 84, 86, 88, 89, *range(96, 106), 139, 142)
_CATALOGUE: dict[Step, dict[str, tuple[int, ...]]] = {
    Step.NOTHING: {
        "a channel was reset after a program's fault": (43,),
        "clean-up after a program ended or was killed": (45,),
        "a faulty memory page or row was set aside": (63,),
        "a high rate of corrected memory errors": (92,),
        "wear of its own settings memory": (93,),
        "a test message": (14, 106, 107),
        "a harmless error in its firmware or driver": (37, 38, 44, 66, 67, 141, 152, 153),
        "a harmless error on a link": (108, 121, 137),
        "a corrected PCIe error": (176,),
        "a spare part of the chip was called on": (157, 160, 161),
        "a change in its power smoothing": (162, 163, 164, 165),
    },
    Step.DEBUG_PROGRAM: {
        "an exception in a kernel": (13,),
        "an illegal memory access": (31,),
        "a program sent it invalid commands": (11, 25, 32, 69, 80),
    },
    Step.RESTART_PROGRAM: {
        "it stopped processing a program's work": (8,),
        "an error in a copy engine": _COPY_ENGINES,
        "an error in a video or image engine": _MEDIA_ENGINES,
        "a memory error, contained in one program": (94,),
        # The driver follows the fatal ones with Xid 154.
        "an error on an NVLink": tuple(range(144, 151)),
        "an error on its link to the CPU": (159,),
    },
    Step.REPORT: {
        "its power cable is not connected": (54,),
        "a virtual GPU could not start": (78,),
        "an error in confidential computing": (151, 166, 170),
        "it has less memory than it should": (168,),
    },
    Step.RESET_GPU: {
        "it stopped processing": (46, 109, 158, 167),
        "a double-bit memory error": (48, 171, 172),
        "a controller on it halted": (61, 62, 169),
        "a faulty memory page or row could not be set aside": (64,),
        "an NVLink error": (74, 136, 155),
        "a memory error that was not contained": (95, 140),
        "a security fault": (110,),
        "its firmware did not answer": (119,),
        "a firmware error": (120,),
        "it could not be initialized": (143,),
        "a faulty part of the chip was set aside": (156,),
        "the driver called for a recovery": (RECOVERY_XID,),
    },
    Step.RESTART_MACHINE: {
        "it fell off the bus": (79,),
    },
}


@lru_cache(maxsize=256)
def look_up(code: int) -> Xid:
    for step, meanings in _CATALOGUE.items():
        for meaning, codes in meanings.items():
            if code in codes:
                return Xid(meaning, step)
    return _NOT_LISTED


def worst(codes: list[int]) -> int:
    """The one that best explains an incident: the first of those that call for the gravest step."""
    causes = [code for code in codes if code != RECOVERY_XID]  # it only follows from another
    return max(causes or codes, key=lambda code: look_up(code).step)


def step_for(codes: list[int], recovery_action: str | None) -> Step:
    """Xid 154 stands for a reset, unless the driver can be asked what it wants."""
    if recovery_action is not None:
        codes = [code for code in codes if code != RECOVERY_XID]
    return max((look_up(code).step for code in codes), default=Step.NOTHING)


def is_fault_of_the_gpu(code: int) -> bool:
    return look_up(code).step >= Step.REPORT
