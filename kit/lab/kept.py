"""Extracts a kept run's weights under the model's own names, running its code only in a sandbox."""

from pathlib import Path

from kit.errors import UsageError
from kit.judge.export import named_weights
from kit.judge.job import EarlierWeights
from kit.judge.limits import Limits
from kit.lab import inputs
from kit.lab.entries import single
from kit.lab.records import Run
from kit.protocol import Setup


def opened(run: Run) -> tuple[bytes, Setup]:
    """Returns a run's checkpoint, and the setup under which its model was built."""
    info = run.setting.public_info
    if not info:
        raise UsageError(f"run {run.id} trained on secret data, so its model cannot be opened")
    if run.parent:
        raise UsageError(f"run {run.id} only scored the checkpoint of run {run.parent}; name that")
    return run.read_checkpoint(), Setup(
        device="cpu",
        threads=None,
        rlimits={},
        seed=run.seed,
        vocab_size=info.vocab_size,
        max_seq_len=info.max_seq_len,
        max_elements=Limits().elements,
    )


def earlier_weights(run: Run, no_sandbox: bool) -> EarlierWeights:
    _, host = inputs.this_host("cpu", run.source, no_sandbox)
    weights = named_weights(run.source, *opened(run), host)
    digest = run.digest or ""
    return EarlierWeights(run=run.id, weights=weights, dataset_digest=digest, verdict=run.verdict)


def export_weights(run: Run | int | str, output: str | Path, *, no_sandbox: bool = False) -> Path:
    """Writes a kept model's `state_dict` as safetensors. It never overwrites a file."""
    run, path = single(run), Path(output)
    if path.exists() or not path.parent.is_dir():
        raise UsageError(f"{path} exists" if path.exists() else f"there is no folder {path.parent}")
    path.write_bytes(earlier_weights(run, no_sandbox).weights)
    return path
