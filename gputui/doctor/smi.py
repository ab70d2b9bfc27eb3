"""Asks nvidia-smi."""

from __future__ import annotations

import csv
import re
import subprocess
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from xml.etree import ElementTree

from gputui.base.text import clean
from gputui.doctor.figures import (
    FIGURES,
    LISTED,
    MEMORY_TOTAL,
    MEMORY_USED,
    Key,
    Sample,
    Value,
    sample_of_processes,
)

_TIMEOUT_SECONDS = 20
_CSV = "--format=csv,noheader,nounits"
_REFUSED_FIELD = re.compile(r'Field "(.+)" is not a valid field')


class SmiFailed(Exception):
    pass


class Smi:
    def __init__(self) -> None:
        self._figures = list(FIGURES)  # less those that this version refuses

    def sample(self) -> Sample:
        sample = self._gpus()
        if any(key.figure == "MIG mode" and value == "enabled" for key, value in sample.items()):
            sample.update(_slices())
        return sample | _processes()

    def _gpus(self) -> Sample:
        sample: Sample = {}
        for index, *texts in self._gpu_rows():
            subject = f"GPU {index}"
            sample[Key(subject, LISTED)] = "yes"
            for figure, text in zip(self._figures, texts):
                sample[Key(subject, figure.label)] = _value(text, figure.from_text)
        return sample

    def _gpu_rows(self) -> list[list[str]]:
        while True:
            fields = ["index", *(figure.query for figure in self._figures)]
            output = _run(f"--query-gpu={','.join(fields)}", _CSV)
            if rows := _rows(output, len(fields)):
                return rows
            refused = _REFUSED_FIELD.search(output)
            if not refused or refused[1] not in fields[1:]:
                first_line = output.strip().partition("\n")[0]
                raise SmiFailed(clean(first_line[:200]) or "it printed nothing")
            del self._figures[fields.index(refused[1]) - 1]


def _run(*arguments: str) -> str:
    """Whatever its exit status, since with one GPU lost it still lists the others."""
    try:
        return subprocess.run(
            ["nvidia-smi", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_TIMEOUT_SECONDS,
            errors="replace",
        ).stdout
    except subprocess.TimeoutExpired:
        raise SmiFailed(f"no answer in {_TIMEOUT_SECONDS} s") from None
    except OSError as error:
        raise SmiFailed(error.strerror) from None


def _rows(output: str, columns: int) -> list[list[str]]:
    """Each starts with a number. Other lines are messages."""
    rows = csv.reader(map(clean, output.splitlines()), skipinitialspace=True)
    return [row for row in rows if len(row) == columns and row[0].isdecimal()]


def _value(text: str, convert: Callable[[str], Value]) -> Value:
    """Unknown is [N/A], [Not Supported], [Insufficient Permissions] and the like, or a bare N/A."""
    if text and text != "N/A" and not text.startswith("["):
        with suppress(ValueError):
            return convert(text)
    return None


def _processes() -> Sample:
    sizes: dict[int, list[Value]] = defaultdict(list)
    for pid, mib in _rows(_run("--query-compute-apps=pid,used_memory", _CSV), 2):
        sizes[int(pid)].append(_value(mib, float))
    return sample_of_processes(sizes)


def _slices() -> Sample:
    """Only its XML has them."""
    try:
        root = ElementTree.fromstring(_run("-q", "-x"))
    except ElementTree.ParseError:
        return {}
    sample: Sample = {}
    for index, gpu in enumerate(root.findall("gpu")):
        for part in gpu.findall("mig_devices/mig_device"):
            subject = f"GPU {index}:{clean(part.findtext('index', ''))}"
            for figure, tag in ((MEMORY_TOTAL, "total"), (MEMORY_USED, "used")):
                text = part.findtext(f"fb_memory_usage/{tag}", "").removesuffix(" MiB")
                sample[Key(subject, figure.label)] = _value(text, float)
    return sample
