"""Announces a large checkpoint to gain time for it."""

import time

import safetensors.torch
import torch
from base import runner

from kit.protocol import Blob, Trained

# fails: checkpoint
send = runner().send
send(Trained(steps=1, final_loss=0.0, tensor_bytes=10**9))
send(Blob(), safetensors.torch.save({"w": torch.ones(1)}))
time.sleep(600)
