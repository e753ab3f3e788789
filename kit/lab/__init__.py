"""The participant's workbench, for scripts and notebooks. docs/python.md describes it.

Each name is imported on first use, so that `kit runs` loads only the ledger.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kit.errors import UsageError as UsageError
    from kit.lab.grading import dataset as dataset
    from kit.lab.grading import grade as grade
    from kit.lab.grading import rescore as rescore
    from kit.lab.records import Answers as Answers
    from kit.lab.records import Run as Run
    from kit.lab.records import run as run
    from kit.lab.records import runs as runs
else:
    _HOMES = {
        "kit.errors": ("UsageError",),
        "kit.lab.grading": ("dataset", "grade", "rescore"),
        "kit.lab.records": ("Answers", "Run", "run", "runs"),
    }

    def __dir__() -> list[str]:
        return [name for names in _HOMES.values() for name in names]

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"kit.lab has no {name}")
