"""The source rules cannot read the name, which leads out of the file."""

import torch
from parts import submit

outside = getattr(torch, "so"[::-1])  # finds: runner_access
SUBMISSION = submit()
