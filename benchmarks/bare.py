"""The yardstick: a plain PyTorch loop over resident tensors. Prints its steps per second.

python -m benchmarks.bare FILE DATASET SECONDS DEVICE [THREADS]
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from benchmark import ModelSpec, OptimizerSpec
from kit.data import catalog
from kit.runner.machine import autocast, warm_up
from kit.runner.submission import DEFAULT_BATCH_SIZE, load


def main(file: str, name: str, seconds: float, device: torch.device) -> None:
    dataset, submission = catalog.load(name), load(Path(file))
    rows, vocab = dataset.train, dataset.info.vocab_size
    ids, labels, positions = (
        torch.from_numpy(array.astype(np.int64)).to(device)
        for array in (rows.prompts.ids, rows.answers.ids, rows.answer_positions())
    )
    labels[positions < 0] = -100
    index = positions.clamp_min(0)[..., None].expand(-1, -1, vocab)
    model = submission.build_model(ModelSpec(vocab, dataset.info.max_seq_len, 10**9)).to(device)
    optimizer = submission.build_optimizer(model, OptimizerSpec(seconds, device.type)).optimizer
    parameters, size = list(model.parameters()), submission.batch_size or DEFAULT_BATCH_SIZE

    warm_up(device, training=True)  # as the kit does before its clock starts
    steps, began = 0, time.monotonic()
    while time.monotonic() - began < seconds:
        order = torch.randperm(len(rows), device=device)[: len(rows) // size * size]
        for batch in order.view(-1, size):
            optimizer.zero_grad(set_to_none=True)
            with autocast(device):
                prompts = ids[batch]
                logits, _ = model(prompts, attention_mask=prompts != 0)
                picked = logits.gather(1, index[batch]).float()
                loss = F.cross_entropy(picked.flatten(0, 1), labels[batch].flatten())
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
            steps += 1
    loss.item()
    print(steps / (time.monotonic() - began))


if __name__ == "__main__":
    if len(sys.argv) > 5:
        torch.set_num_threads(int(sys.argv[5]))
    main(sys.argv[1], sys.argv[2], float(sys.argv[3]), torch.device(sys.argv[4]))
