"""The entry point.

Until PYTHONPATH has been dealt with, it uses only what Python has loaded by itself. Even
`__future__` could be shadowed.
"""

import os
import sys

_VERSION = f"python{sys.version_info.major}.{sys.version_info.minor}"


def run(arguments: list[str]) -> int:
    from gputui.cli.dispatch import dispatch

    return dispatch(arguments)


def main() -> None:
    _demote_pythonpath()
    status = run(sys.argv[1:])
    os._exit(status)  # a thread that is stuck in the driver must not hold up the exit


def _demote_pythonpath() -> None:
    """Keeps another Python's packages, as `module load` puts them there, from replacing ours.

    The variable itself stays as it is, for the programs that we start.
    """
    setting = os.environ.get("PYTHONPATH")
    if not setting or sys.flags.ignore_environment:
        return
    named = set(map(os.path.abspath, setting.split(os.pathsep)))
    standard_library = [
        os.path.join(sys.base_prefix, sys.platlibdir, _VERSION),
        os.path.join(sys.base_exec_prefix, sys.platlibdir, _VERSION, "lib-dynload"),
    ]
    first = standard_library
    # Spack and `pip install --target` put gputui itself on PYTHONPATH, and its dependencies with it.
    our_folder = os.path.abspath(os.path.join(__file__, "../../.."))
    is_installed_there = our_folder in named and not _is_for_another_python(our_folder)
    if is_installed_there:
        first = [*standard_library, our_folder]

    def precedence(folder: str) -> int:
        if folder in first:
            return first.index(folder)
        is_foreign = not is_installed_there or _is_for_another_python(folder)
        if folder in named and is_foreign:
            return len(first) + 1
        return len(first)

    sys.path.sort(key=precedence)


def _is_for_another_python(folder: str) -> bool:
    library = os.path.basename(os.path.dirname(folder))  # as in lib/python3.9/site-packages
    return library.startswith(("python2.", "python3.")) and library != _VERSION
