"""Keeps another Python's packages, as `module load` puts them on PYTHONPATH, from replacing ours.

This runs before anything else is imported, so it uses only what Python has loaded by itself. Even
`__future__` could be shadowed.
"""

import os
import sys


def demote_pythonpath() -> None:
    """The variable itself stays as it is, for the programs that we start."""
    setting = os.environ.get("PYTHONPATH")
    if not setting or sys.flags.ignore_environment:
        return
    named = set(map(os.path.abspath, setting.split(os.pathsep)))
    our_folder = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    library = os.path.join(sys.base_prefix, sys.platlibdir, version)
    extensions = os.path.join(sys.base_exec_prefix, sys.platlibdir, version, "lib-dynload")

    def precedence(folder: str) -> int:
        if folder in (library, extensions):
            return 0
        if folder == our_folder and folder in named:
            return 1
        # Spack and `pip install --target` put gputui on PYTHONPATH, and its dependencies with it.
        is_expected = (folder in named) == (our_folder in named)
        return 2 if is_expected else 3

    sys.path.sort(key=precedence)
