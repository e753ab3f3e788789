"""The rule checks, as seen from outside the sandbox. `table.py` lists them all.

What watches a model from inside the sandbox is `kit.runner.probe`.
"""
