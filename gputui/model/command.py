"""The one parser of command lines. A command's words are joined by spaces, as `ps` shows them."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from gputui.base.text import ELLIPSIS

_MOST_WORDS = 200
_INTERPRETER = re.compile(r"(python|pypy|julia|pt_main_thread)[\d.t]*(\.exe)?|Rscript", re.I)
_SHELLS = ("sh", "bash", "dash", "zsh")
_SCRIPT_ENDINGS = (".py", ".sh", ".jl", ".R")
_ASSIGNMENT = re.compile(r"\w+=")
# Python's short flags can be run together, as in `-um module`. These four take a value.
_PYTHON_FLAG = re.compile(r"-[bBdEiIOPqsSuvx]*([cmWX])(.*)")
_JULIA_FLAGS_WITH_A_VALUE = ("-t", "--threads", "-p", "--procs", "-J", "--sysimage", "-L", "--load")
# Programs and modules that run another, with the word that must follow where they have other uses.
_LAUNCHERS = {
    **dict.fromkeys(("torchrun", "torch.distributed.run", "torch.distributed.launch"), ""),
    **dict.fromkeys(("deepspeed", "deepspeed.launcher.launch", "horovodrun"), ""),
    **dict.fromkeys(("accelerate.commands.launch", "cProfile", "pdb", "debugpy"), ""),
    **dict.fromkeys(("srun", "mpirun", "mpiexec", "numactl", "taskset"), ""),
    **dict.fromkeys(("env", "nohup", "nice", "time", "timeout", "stdbuf"), ""),
    **dict.fromkeys(("uv", "poetry", "pixi", "conda", "mamba", "micromamba"), "run"),
    "accelerate": "launch",
}
_POOL_WORKER = re.compile(
    r" -c from (multiprocess|multiprocessing|billiard)\.(spawn|forkserver) import "
    r"| -m [\w.]{0,30}loky\.backend\."
)
_FLAG = re.compile(r"--?[A-Za-z_]")  # and not a negative number
_OF_A_RANK = re.compile(r"--((local|node|global|machine)[-_]?rank|process[-_]id)|(LOCAL_)?RANK")
_WORLD_SIZE = re.compile(r" --world[-_]size\b")
_SHARED_START = re.compile(r".{8,}(?=[/_,])")
_MOST_CHARACTERS = 4000

# By a flag's or a setting's name, or by a plain word's place, the argument as it was written.
Arguments = dict[str, str]
_SCRIPT = "script"


class ParsedCommand(NamedTuple):
    interpreter: str | None  # of the script, if the command names one
    script: str
    place: int = 0  # of the script, among the words


def without_folder(command: str) -> str:
    """So that the script's name survives a narrow column."""
    program, space, rest = command.partition(" ")
    if program.startswith("/"):
        program = _name(program)
    return program + space + rest


def script_name(command: str) -> str:
    """The short name of what is run: a script, a module, or else the program."""
    return _parse(command).script


def program_name(command: str) -> str:
    """The same, after its interpreter if it has one: `python train.py`."""
    interpreter, script, _ = _parse(command)
    return f"{interpreter} {script}" if interpreter else script


def is_interpreter(command: str) -> bool:
    program = command.partition(" ")[0]
    return bool(_INTERPRETER.fullmatch(_name(program)))


def is_pool_worker(command: str) -> bool:
    """Whether multiprocessing or its like wrote this command, which then says nothing of the job."""
    return is_interpreter(command) and bool(_POOL_WORKER.search(command))


def _name(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2] or path


@lru_cache(maxsize=2048)
def _parse(command: str) -> ParsedCommand:
    if command.startswith("["):  # a name alone, where the command line cannot be read
        return ParsedCommand(None, command)
    words = command.split(maxsplit=_MOST_WORDS)
    count = len(words)
    while len(words) > 1 and _ASSIGNMENT.match(words[0]):
        del words[0]
    interpreter = None
    while words:
        name, arguments, place = _name(words[0]), words[1:], count - len(words)
        if _INTERPRETER.fullmatch(name) or name in _SHELLS:
            words = _interpreted(name, arguments)
            if not words:
                return ParsedCommand(None, name, place)
            interpreter = name
        else:
            words = _launched(name, arguments)
            if not words:
                return ParsedCommand(interpreter, name, place)
    return ParsedCommand(None, "")


def _interpreted(interpreter: str, arguments: list[str]) -> list[str]:
    """The arguments from the script or module on. Empty for a prompt, and for code given in place."""
    is_julia = interpreter.startswith("julia")
    place = 0
    while place < len(arguments):
        word = arguments[place]
        place += 1
        if not word.startswith("-"):
            return arguments[place - 1 :]
        if interpreter in _SHELLS:
            if not word.startswith("--") and "c" in word:
                return []
        elif word in ("-", "-e", "--eval"):
            return []
        elif is_julia:
            place += word in _JULIA_FLAGS_WITH_A_VALUE
        elif flag := _PYTHON_FLAG.fullmatch(word):
            letter, value = flag.groups()
            if letter == "c":
                return []
            if letter == "m":
                return ([value] if value else []) + arguments[place:]
            place += not value
    return []


def _launched(name: str, arguments: list[str]) -> list[str]:
    """The arguments from the launched program on. Empty if `name` is no launcher, or that is unclear."""
    verb = _LAUNCHERS.get(name)
    if verb is None or (verb and arguments[:1] != [verb]):
        return []
    if verb:
        arguments = arguments[1:]
    # Which of a launcher's flags take a value is not known, so look for what can only be a program.
    before = ""
    for place, word in enumerate(arguments):
        if not (word.startswith("-") or "=" in word or word[0].isdecimal()):
            may_be_a_value = before.startswith("-") and "=" not in before
            is_module = before in ("-m", "--module") and name != "srun"
            if not may_be_a_value or is_module or _is_a_program(word, before):
                return arguments[place:]
        elif word.endswith(_SCRIPT_ENDINGS) and "=" not in word:
            return arguments[place:]
        before = word
    return []


def _is_a_program(word: str, flag: str) -> bool:
    if flag in ("-p", "--python"):
        return False
    name = _name(word)
    is_runner = name in _LAUNCHERS or name in _SHELLS or bool(_INTERPRETER.fullmatch(name))
    return is_runner or flag == "--" or name.endswith(_SCRIPT_ENDINGS)


def told_apart(commands: Iterable[str], width: int) -> Mapping[str, str]:
    """What to show of each, where they are listed together in `width` cells.

    Commands of one script that do not fit become its name and the arguments in which they differ.
    Neither their order nor their repeats matter, so a screen changes only when a command comes or goes.
    """
    return _told_apart(frozenset(commands), width)


def differing_arguments(commands: Iterable[str]) -> dict[str, list[str | None]]:
    """By name, its value in each command: empty for a switch, and None where it is not given."""
    each_parsed = list(map(_arguments, commands))
    values = {}
    for name in _differing(each_parsed):
        texts = [arguments.get(name) for arguments in each_parsed]
        values[name] = [text and _value(name, text) for text in texts]
    return values


@lru_cache(maxsize=8)
def _told_apart(commands: frozenset[str], width: int) -> Mapping[str, str]:
    families = defaultdict(list)
    for command in sorted(commands):
        families[script_name(command)].append(command)
    shown: dict[str, str] = {}
    for script, family in families.items():
        is_too_long = len(family) > 1 and max(map(len, family)) > width
        forms = _short_forms(script, family, width) if is_too_long else None
        shown.update(zip(family, forms or family))
    return shown


def _short_forms(script: str, family: list[str], width: int) -> list[str] | None:
    """None if they do not differ."""
    each_parsed = list(map(_arguments, family))
    differing = _differing(each_parsed)
    if not differing:
        return None
    short_texts = {name: _without_shared_start(name, texts) for name, texts in differing.items()}

    def form(arguments: Arguments, names: list[str]) -> str:
        kept = {name: short_texts[name][arguments[name]] for name in names if name in arguments}
        mark = [ELLIPSIS] if len(kept.keys() | {_SCRIPT}) < len(arguments) else []
        return " ".join([kept.pop(_SCRIPT, script), *mark, *kept.values()])

    forms = [form(arguments, list(differing)) for arguments in each_parsed]
    if len({each[: width - 1] for each in forms}) == len(set(forms)):
        return forms
    most_telling_first = sorted(differing, key=lambda name: -len(differing[name]))
    return [form(arguments, most_telling_first) for arguments in each_parsed]


def _differing(each_parsed: list[Arguments]) -> dict[str, set[str]]:
    """The ways in which each argument is written, unless all give it the same value."""
    written = defaultdict(list)
    for arguments in each_parsed:
        for name, text in arguments.items():
            written[name].append(text)
    differing = {}
    for name, texts in written.items():
        values = {_value(name, text) for text in set(texts)}
        if len(values) > 1 or len(texts) < len(each_parsed):
            differing[name] = set(texts)
    return differing


def _value(name: str, text: str) -> str:
    is_named = f"{text} ".startswith((f"{name}=", f"{name} "))
    return text[len(name) + 1 :] if is_named else text


def _without_shared_start(name: str, texts: set[str]) -> dict[str, str]:
    """Paths mostly differ at their end. A number is never cut."""
    values = [_value(name, text) for text in texts]
    shared = len(values) > 1 and _SHARED_START.match(os.path.commonprefix(values))  # noqa: RUF071
    if not shared:
        return {text: text for text in texts}
    return {
        text: text.removesuffix(value) + ELLIPSIS + value[shared.end() :]
        for text, value in zip(texts, values)
    }


@lru_cache(maxsize=2048)
def _arguments(command: str) -> Arguments:
    """The script's own and then its launcher's, without those that only tell ranks apart."""
    words = command[:_MOST_CHARACTERS].split()
    _, script, place = _parse(command)
    if place >= len(words):
        return {_SCRIPT: script}
    is_a_path = words[place].endswith(_SCRIPT_ENDINGS)
    arguments = {_SCRIPT: words[place].removeprefix("./") if is_a_path else script}
    arguments.update(_named(words[place + 1 :]))
    before = [word for word in words[:place] if word not in ("-u", "-m")]
    for name, text in _named([word for word in before if not is_interpreter(word)]).items():
        if text.startswith(name):  # a flag or a setting, and not a launcher's name
            arguments.setdefault(name, text)
    if _WORLD_SIZE.search(command):  # without it, this is as likely the rank of a matrix
        arguments.pop("--rank", None)
    return {name: text for name, text in arguments.items() if not _OF_A_RANK.fullmatch(name)}


def _named(words: list[str]) -> Arguments:
    arguments: Arguments = {}
    open_flag = None  # which takes the plain words that follow
    plain_words = 0
    for word in words:
        name, equals, _ = word.partition("=")
        if _FLAG.match(word) or equals:
            open_flag = None if equals else name
        elif open_flag:
            name = open_flag
        else:
            plain_words += 1
            name = f"argument {plain_words}"
        arguments[name] = f"{arguments[name]} {word}" if name in arguments else word
    return arguments
