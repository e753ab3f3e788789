"""The part of the rule checks that runs outside the sandbox. `table.py` lists every check.

The probes, which inspect a model from inside the sandbox, are in `kit.runner.probe`.
"""
