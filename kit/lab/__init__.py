"""The participant's workbench, for scripts and notebooks. docs/python.md describes it.

`__init__.pyi` lists the public names. Each is imported on first use, so that `kit runs` loads only
the ledger.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kit.errors import UsageError as UsageError
    from kit.lab.debugging import Debugged as Debugged
    from kit.lab.debugging import debug as debug
    from kit.lab.entries import Comparison as Comparison
    from kit.lab.entries import Summary as Summary
    from kit.lab.entries import compare as compare
    from kit.lab.entries import summarise as summarise
    from kit.lab.grading import dataset as dataset
    from kit.lab.grading import grade as grade
    from kit.lab.grading import rescore as rescore
    from kit.lab.kept import export_weights as export_weights
    from kit.lab.ranges import Range as Range
    from kit.lab.records import Answers as Answers
    from kit.lab.records import Run as Run
    from kit.lab.records import run as run
    from kit.lab.records import runs as runs
    from kit.lab.reports import report as report
    from kit.lab.sweeps import Sweep as Sweep
    from kit.lab.sweeps import sweep as sweep
    from kit.lab.tensorboard import export_tensorboard as export_tensorboard
else:
    _HOMES = {
        "kit.errors": ("UsageError",),
        "kit.lab.debugging": ("Debugged", "debug"),
        "kit.lab.kept": ("export_weights",),
        "kit.lab.tensorboard": ("export_tensorboard",),
        "kit.lab.entries": ("Comparison", "Summary", "compare", "summarise"),
        "kit.lab.grading": ("dataset", "grade", "rescore"),
        "kit.lab.ranges": ("Range",),
        "kit.lab.records": ("Answers", "Run", "run", "runs"),
        "kit.lab.reports": ("report",),
        "kit.lab.sweeps": ("Sweep", "sweep"),
    }

    def __dir__() -> list[str]:
        return [name for names in _HOMES.values() for name in names]

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"kit.lab has no {name}")
