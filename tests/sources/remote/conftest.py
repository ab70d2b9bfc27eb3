import os

import pytest

from tests.standin.node import Scenario
from tests.standin.scenarios import trainer, working_h100

# A host with a script of its own name runs that, with gputui's command as $1. The others run gputui.
SSH = """#!/bin/sh
while [ "$1" != -- ]; do shift; done
cd "$(dirname "$0")"
[ -e "$2.sh" ] && exec sh "$2.sh" "$3"
printf 'Welcome!\\nno newline'
exec sh -c "$3"
"""


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    """Puts a mock ssh on the PATH, and gives a function that sets each host's script."""
    (tmp_path / "ssh").write_text(SSH)
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def define(**scripts):
        for host, script in scripts.items():
            (tmp_path / f"{host}.sh").write_text(script)

    return define


@pytest.fixture
def gpu_node(hosts, node):
    return node(Scenario([working_h100(0)], [trainer(0)]))
