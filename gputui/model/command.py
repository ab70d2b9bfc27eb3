"""The one parser of command lines. A command's words are joined by spaces, as `ps` shows them."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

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


class ParsedCommand(NamedTuple):
    interpreter: str | None  # of the script, if the command names one
    script: str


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
    interpreter, script = _parse(command)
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
    while len(words) > 1 and _ASSIGNMENT.match(words[0]):
        del words[0]
    interpreter = None
    while words:
        name, arguments = _name(words[0]), words[1:]
        if _INTERPRETER.fullmatch(name) or name in _SHELLS:
            words = _interpreted(name, arguments)
            if not words:
                return ParsedCommand(None, name)
            interpreter = name
        else:
            words = _launched(name, arguments)
            if not words:
                return ParsedCommand(interpreter, name)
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
