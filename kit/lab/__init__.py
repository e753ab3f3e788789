"""The participant's workbench, for scripts and notebooks. docs/python.md describes it.

`__init__.pyi` lists the public names. Each is imported on first use, so that `kit runs` loads only
the ledger.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
