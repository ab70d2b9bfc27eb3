"""Finds the first real error of a failure in a log.

A failure is many errors: one rank's own, the time-outs of the others, and the launcher's report.
A log also holds errors that the program caught and outlived. So each one is noted with the point
that the log had reached, and they are weighed only at the end. The heaviest counts, and among
equals the first.
"""

from __future__ import annotations

import re
import signal
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from msgspec.structs import replace

from gputui.base.secrets import mask
from gputui.base.text import clean, shorten
from gputui.collect.logs import error_words as words
from gputui.collect.logs.prefixes import split_prefix
from gputui.model import ending as causes
from gputui.model.ending import Ending

_LONGEST_ERROR = 300
LONGEST_LINE = 1200
_MESSAGE_LINES = 5  # NCCL says what went wrong in the fourth

_BAR = re.compile(r".*(?:/s|s/it)(?:, [^\]]{0,300})?\] *|.*%\|[^|]{0,300}\| *\d+/\d+")
_LOGGER_FIELD = re.compile(
    r"""
      \[[^\[\]]{1,120}\]:?                                                    # [anything]
    | (?:[IWEF]\d{4}\ |[\d/-]{5,10}[ T])? \d\d:\d\d:\d\d[\d.,:Z+]{0,24}       # the time
    | (?:[IWEF]\ |\ {0,8}\d{1,20}\ )? [\w./-]{1,200}:\d+\]                    # glog's source line
    | (?:DEBUG|INFO|WARNING|ERROR|CRITICAL) (?::[\w.]{1,80}:|\ {0,8}(?=[-|\[\d]))
    | [-|]\ (?:[a-z_][\w.:<>]{0,120}\ (?=[-|]\ ))?                            # a logger's name
    """,
    re.VERBOSE,
)
_MOST_FIELDS = 8
_CALM_LEVEL = re.compile(r"\b(DEBUG|INFO|WARN|WARNING|[IW]\d{3,4})\b| [IW] ")
_ERROR_LEVEL = re.compile(r"\b(ERROR|CRITICAL|[EF]\d{3,4})\b| [EF] ")
_EXCEPTION = re.compile(r"(\w+\.)*([A-Z_]\w*)?(Error|Exception)(\(\w+\))?(:|$)")
_ANY_CLASS = re.compile(r"((\w+\.)+[A-Z]\w+|[A-Z][a-z]+[A-Z]\w+)(: |$)")
_THROWN = re.compile(r" *what\(\): +")
_FRAME = re.compile(r' *File "([^"]*)", line \d+, in (\S+)')
# A traceback that a handler prints begins where the error was caught, and not in one of these.
_PYTHON_M = "_run_module_as_main"
_OUTERMOST = ("<module>", _PYTHON_M, "_bootstrap", "_wrap", "_worker_loop")
_MPI_RANK = re.compile(r"(?:process|invoked on) rank (\d{1,6})")
_TORCHRUN_RANK = re.compile(r" +rank +: (\d{1,6}) \(local_rank")
_SPAWNED_RANK = re.compile(r"[Pp]rocess (\d{1,6}) terminated with")
_SIGNAL_STATUS = re.compile(r"failed \(exitcode: -(\d{1,2})\)")
_GROUP_MARGIN = re.compile(r"^ {2,12}\| ")  # of the tracebacks in an ExceptionGroup
_INSET = (" ", "\t", "│")  # quoted code, or the inside of a report or of Rich's box
# bash begins with the script's path, which under Slurm is a copy's, and fills a narrow column.
_SHELL_PLACE = re.compile(r"\S+: line (\d+): +(.+)")
_SHELL_SIGNAL = re.compile(r"\d+ ([A-Z][\w/ ]*?)(?: *\(core dumped\) +| {2,})(.+)")
_FAILED_CLEANUP = re.compile(r"[\w.]*(Runtime|OS|Accelerator)Error")


class Weight(IntEnum):
    ECHO = 0  # only says that something else has failed
    COMPLAINT = 1  # logged as an error, which programs also do in good health
    SYMPTOM = 2  # a crash, a kill or a time-out, which an exception elsewhere would explain
    EXCEPTION = 3
    NOTICE = 4  # the scheduler's own word


class _Span(NamedTuple):
    """How much may follow an error that did end the job."""

    steps: int
    lines: int


# Another rank may finish its step, or a bar be drawn once more. A site may add its epilogue.
_AFTER_FATAL = _Span(steps=1, lines=200)
_AFTER_CAUGHT = _Span(steps=1, lines=40)
_AFTER_COMPLAINT = _Span(steps=1, lines=8)
# After its traceback, `python -m` writes the output that it was holding back.
_AFTER_PYTHON_M = _Span(steps=200, lines=400)
_AFTER_NOTICE = _Span(steps=10, lines=100)  # the program has some seconds to save and stop


@dataclass
class _Error:
    message: list[str]
    rank: int | None
    kind: Weight  # by its form alone
    span: _Span
    steps: int  # how many came before it
    lines: int  # likewise, of ordinary output
    is_uncaught: bool = False
    is_whole: bool = False  # no further line can add to its message
    cause: str | None = None

    def may_go_on_after(self, fields: str) -> bool:
        """A line that a logger began is a new message."""
        return not (self.is_whole or fields) and len(self.message) < _MESSAGE_LINES

    def extend(self, line: str) -> None:
        self.message.append(line)
        self.cause = words.cause_in(" ".join(self.message))

    @property
    def text(self) -> str:
        """With the next line too, if the first only announces it."""
        first = self.message[0]
        return " ".join(self.message[:2]) if first.endswith(":") else first

    @property
    def weight(self) -> Weight:
        if self.cause in (causes.KILLED, causes.COLLECTIVE_TIMEOUT):
            return Weight.SYMPTOM
        if self.cause == causes.NETWORK:
            return Weight.ECHO if words.ECHO.search(self.message[0]) else Weight.SYMPTOM
        if self.cause:
            return max(self.kind, Weight.SYMPTOM)
        if words.CRASH.search(self.text):
            return Weight.SYMPTOM
        return Weight.ECHO if words.ECHO.search(self.text) else self.kind

    @property
    def may_be_survived(self) -> bool:
        return self.span in (_AFTER_CAUGHT, _AFTER_COMPLAINT)


@dataclass
class _Speaker:
    """What one rank is in the middle of printing, since the lines of several are interleaved."""

    in_traceback: bool = False
    first_frame: str | None = None
    last_file: str = ""
    is_ignored: bool = False  # as Python says of an exception in a destructor
    link: str | None = None  # the words that chain this traceback to the one before
    exception: _Error | None = None  # the last
    unfinished: _Error | None = None  # whose message may go on in the next line


class LogFailure(NamedTuple):
    weight: Weight  # for choosing among the logs of one job
    ending: Ending
    is_confirmed: bool = False  # by the scheduler, so that it cannot have been outlived
    may_be_survived: bool = False  # the program caught it, or only logged it


class ErrorFinder:
    def __init__(self) -> None:
        self._errors: list[_Error] = []
        self._speakers: dict[int | None, _Speaker] = defaultdict(_Speaker)
        self._torchrun_report: _Error | None = None
        self._spawned_rank: int | None = None  # whose error `mp.spawn` is about to pass on
        self._steps = 0
        self._lines = 0

    def read_line(self, line: str, has_advanced: bool) -> None:
        """`has_advanced` says that the job made progress in this line."""
        self._steps += has_advanced
        if len(line) > LONGEST_LINE:
            line = line[: LONGEST_LINE // 2] + " … " + line[-LONGEST_LINE // 2 :]
        rank, fields, text = _parts_of(line)
        if " terminated with" in text and (named := _SPAWNED_RANK.search(text)):
            self._spawned_rank = int(named[1])
        speaker = self._speakers[rank]
        unfinished, speaker.unfinished = speaker.unfinished, None
        if not text or text.startswith("gputui") or self._follow_traceback(speaker, text):
            return
        if speaker.in_traceback and _EXCEPTION.match(text.lstrip()) and ": " in text:
            text = text.lstrip()  # a logger has indented it
        if text.startswith(_INSET) and not _THROWN.match(text):
            self._read_report_line(text)
            return
        is_alarming = words.is_alarming(fields + text) or bool(_ERROR_LEVEL.search(fields))
        if is_alarming and (self._note_notice(text) or self._note_launcher(text)):
            return
        if self._note_exception(speaker, rank, fields, text):
            return
        if unfinished and not has_advanced and unfinished.may_go_on_after(fields):
            unfinished.extend(text)
            speaker.unfinished = unfinished
        elif is_alarming and (error := self._note_complaint(rank, fields, text)):
            speaker.unfinished = error if text.endswith(":") else None
        elif not words.AFTERMATH.search(text):
            self._lines += 1

    def failure(self) -> LogFailure | None:
        errors = self._not_outlived()
        notices = [error for error in errors if error.kind == Weight.NOTICE]
        if not notices:
            return _first_real(errors)
        before = errors[: errors.index(notices[0])]
        earlier = _first_real([error for error in before if not error.may_be_survived])
        notice = min(notices, key=lambda notice: list(words.NOTICES).index(notice.cause))
        if notice.cause == causes.CANCELLED:
            # srun cancels a step when a task fails, and people cancel a job that has.
            failure = earlier or LogFailure(Weight.SYMPTOM, Ending(cause=causes.CANCELLED))
            return failure._replace(is_confirmed=True)
        if notice.cause in (causes.HOST_MEMORY, causes.NODE_FAILURE):
            ending = _ending_of(notice)
        else:
            ending = replace(earlier.ending if earlier else Ending(), cause=notice.cause)
        return LogFailure(Weight.NOTICE, ending, is_confirmed=True)

    def _not_outlived(self) -> list[_Error]:
        kept: list[_Error] = []
        quiet_until = self._lines
        has_uncaught = False
        for error in reversed(self._errors):
            steps_since = self._steps - error.steps
            if steps_since > error.span.steps or quiet_until - error.lines > error.span.lines:
                continue
            if has_uncaught and (error.may_be_survived or steps_since > _AFTER_FATAL.steps):
                continue
            kept.append(error)
            quiet_until = error.lines
            has_uncaught |= error.is_uncaught and error.weight == Weight.EXCEPTION
        return kept[::-1]

    def _note(self, text: str, rank: int | None, kind: Weight, span: _Span) -> _Error:
        error = _Error([], rank, kind, span, self._steps, self._lines)
        error.extend(text)
        self._errors.append(error)
        return error

    def _follow_traceback(self, speaker: _Speaker, text: str) -> bool:
        """Whether the line belongs to one, short of its exception."""
        if "Traceback (most recent call last)" in text:
            speaker.in_traceback, speaker.first_frame = True, None
        elif frame := _FRAME.match(text):
            speaker.first_frame = speaker.first_frame or frame[2]
            speaker.last_file = frame[1]
        elif text.startswith(("Exception ignored", "Error in atexit", "--- Logging error")):
            speaker.is_ignored = True
        elif text.startswith(("During handling of the above", "The above exception was")):
            speaker.link = text
        else:
            return False
        return True

    def _note_notice(self, text: str) -> bool:
        for cause, pattern in words.NOTICES.items():
            if pattern.search(text):
                self._note(text, None, Weight.NOTICE, _AFTER_NOTICE).cause = cause
                return True
        return False

    def _note_launcher(self, text: str) -> bool:
        if not words.LAUNCHER.search(text):
            return False
        if text.startswith("['"):  # DeepSpeed begins with the whole command
            text = text.rpartition("] ")[2]
        named = _MPI_RANK.search(text)
        report = self._note(text, int(named[1]) if named else None, Weight.ECHO, _AFTER_FATAL)
        if "local_rank:" in text:
            self._torchrun_report = report
        return True

    def _read_report_line(self, text: str) -> None:
        """torchrun first names only the local rank. The last in its list of failures is the root."""
        if self._torchrun_report and (named := _TORCHRUN_RANK.match(text)):
            self._torchrun_report.rank = int(named[1])

    def _note_exception(self, speaker: _Speaker, rank: int | None, fields: str, text: str) -> bool:
        if thrown := _THROWN.match(text):
            text = text[thrown.end() :]
            speaker.unfinished = self._note(text, rank, Weight.EXCEPTION, _AFTER_FATAL)
            return True
        is_named = _EXCEPTION.match(text) and not text.startswith("Error")
        if not (is_named or (speaker.in_traceback and _ANY_CLASS.match(text))):
            return False
        self._speakers[rank] = _Speaker()
        if speaker.is_ignored or _CALM_LEVEL.search(fields):
            return True
        error = self._note(text, rank, Weight.EXCEPTION, _span_after(speaker.first_frame))
        if error.cause == causes.DISK_FULL and words.LOOKALIKE.search(speaker.last_file):
            error.cause, error.is_whole = None, True
        error.is_uncaught = speaker.first_frame in _OUTERMOST
        if rank is None:
            error.rank, self._spawned_rank = self._spawned_rank, None
        self._speakers[rank] = _Speaker(exception=error, unfinished=error)
        earlier = speaker.exception
        if earlier and speaker.link:
            if _is_the_root(earlier, speaker.link, error):
                error.message, error.cause, error.is_whole = earlier.message, earlier.cause, True
            earlier.span = _Span(-1, -1)  # the chain counts as one, at its end
        return True

    def _note_complaint(self, rank: int | None, fields: str, text: str) -> _Error | None:
        if _CALM_LEVEL.search(fields):
            return None
        if words.FATAL.search(text) or words.CRASH.search(text):
            return self._note(text, rank, Weight.EXCEPTION, _AFTER_CAUGHT)
        if words.HARMLESS.search(text) or "Warning" in text or text.startswith("WARNING"):
            return None
        if words.cause_in(text) or words.COMPLAINT.search(text) or _ERROR_LEVEL.search(fields):
            return self._note(text, rank, Weight.COMPLAINT, _AFTER_COMPLAINT)
        return None


def _parts_of(line: str) -> tuple[int | None, str, str]:
    """The rank, what loggers put first, and the message. A bar that the line is glued to goes."""
    rank, text = split_prefix(line)
    text = _GROUP_MARGIN.sub("", text)
    if ("/s" in text or "%|" in text or "s/it" in text) and (bar := _BAR.match(text)):
        rank, text = _inner_part(rank, text[bar.end() :])
    fields = ""
    for _ in range(_MOST_FIELDS):
        field = _LOGGER_FIELD.match(text)
        if field is None:
            break
        fields += field[0] + " "
        rank, text = _inner_part(rank, text[field.end() :].removeprefix(" "))
    return rank, fields, text.rstrip()


def _inner_part(rank: int | None, text: str) -> tuple[int | None, str]:
    own_rank, text = split_prefix(text)
    return rank if own_rank is None else own_rank, text


def _span_after(first_frame: str | None) -> _Span:
    if first_frame == _PYTHON_M:
        return _AFTER_PYTHON_M
    if first_frame is None or first_frame in _OUTERMOST:
        return _AFTER_FATAL
    return _AFTER_CAUGHT


def _is_the_root(earlier: _Error, link: str, later: _Error) -> bool:
    """Whether the later of two chained exceptions only follows from the earlier."""
    if later.weight != earlier.weight:
        return later.weight < earlier.weight
    if (later.cause and not earlier.cause) or words.LOOKALIKE.search(later.text):
        return False
    if "direct cause" in link:
        return True
    is_of_the_machine = earlier.cause is not None or re.search("CUDA|write failed", earlier.text)
    return bool(is_of_the_machine and _FAILED_CLEANUP.match(later.text))


def _first_real(errors: Sequence[_Error]) -> LogFailure | None:
    error = max(errors, key=lambda error: error.weight, default=None)
    if error is None:
        return None
    if error.weight == Weight.ECHO:
        error = _silent_culprit(errors) or error
    return LogFailure(error.weight, _ending_of(error), may_be_survived=error.may_be_survived)


def _silent_culprit(errors: Sequence[_Error]) -> _Error | None:
    """The launcher's word on a rank that left without one of its own, as after `sys.exit`."""
    speakers = {error.rank for error in errors if error.kind != Weight.ECHO}
    reports = (error for error in errors if error.kind == Weight.ECHO and error.rank is not None)
    first = next(reports, None)
    return first if first and first.rank not in speakers and speakers - {None} else None


def _ending_of(error: _Error) -> Ending:
    text = shorten(mask(clean(_gist_first(error.text))), _LONGEST_ERROR)
    return Ending(cause=error.cause, error=text, rank=error.rank)


def _gist_first(text: str) -> str:
    """As in "Segmentation fault: python a.py (line 4 of the script)"."""
    if (status := _SIGNAL_STATUS.match(text)) and 0 < int(status[1]) < signal.NSIG:
        return f"{signal.strsignal(int(status[1]))}: {text}"
    place = _SHELL_PLACE.fullmatch(text)
    if place is None:
        return text
    line_number, message = place.groups()
    if ended := _SHELL_SIGNAL.fullmatch(message):
        message = f"{ended[1]}: {ended[2]}"
    return f"{message} (line {line_number} of the script)"
