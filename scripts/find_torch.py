"""Prints this Python's package folders if its torch suits the kit, and fails otherwise."""

import re
import shutil
import sys
from pathlib import Path

import torch

project = Path(__file__).parent.with_name("pyproject.toml").read_text(encoding="utf-8")
[oldest] = re.findall(r'"torch>=([\d.]+)"', project)
if torch.__version__ < oldest:  # torch's own string type compares as a version
    sys.exit(f"torch {torch.__version__} is older than {oldest}")
if shutil.which("nvidia-smi") and not torch.backends.cuda.is_built():
    sys.exit("this machine has NVIDIA's driver, and this torch has no CUDA")

# The sandbox mounts only folders with these names.
folders = [path for path in map(Path, sys.path) if path.name in ("site-packages", "dist-packages")]
if Path(torch.__file__).parent.parent not in folders:
    sys.exit("this torch is not in a package folder")
print(*folders, sep="\n")
