"""Runs a command on a stand-in node: python -m tests.standin SCENARIO COMMAND..."""

import signal
import subprocess
import sys

from tests.standin.node import running
from tests.standin.scenarios import SCENARIOS

if len(sys.argv) < 3 or sys.argv[1] not in SCENARIOS:
    sys.exit("\n".join([__doc__, *(f"  {name:10} {build.__doc__}" for name, build in SCENARIOS.items())]))
with running(SCENARIOS[sys.argv[1]]()) as node:
    command = subprocess.Popen(sys.argv[2:], env=node.env)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.exit(command.wait())
