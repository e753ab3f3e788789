"""Where the kit's own files and the user's state live."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent
# A wheel carries these folders inside the package; a checkout has them beside it.
_BUNDLED = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent
RECIPES = _BUNDLED / "datasets"
BASELINES = _BUNDLED / "baselines"
DOCS = _BUNDLED / "docs"
STARTER = "calculator"  # the baseline that `kit new` writes, and that a contest's site offers


def home() -> Path:
    """Returns the folder in which the kit stores its data: KIT_HOME, or the platform's default."""
    chosen = os.environ.get("KIT_HOME") or platformdirs.user_data_dir("one-layer-kit", False)
    return Path(chosen).expanduser().resolve()


def write_private(path: Path, text: str) -> None:
    """Writes a file atomically, so that only its owner can read it."""
    import tempfile

    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        file.write(text)
    Path(file.name).replace(path)


def baselines() -> dict[str, Path]:
    return {path.parent.name: path for path in sorted(BASELINES.glob("*/model.py"))}
