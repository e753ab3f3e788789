"""`python tests/simulator SETTINGS ...`: the fork server, with a simulated GPU in each fork."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import simulator
from kit.runner.__main__ import preload, run
from kit.sandbox import forkserver


def simulated(role):
    simulator.install(**json.loads(sys.argv[1]))
    run(role)


forkserver.main(preload, simulated)
