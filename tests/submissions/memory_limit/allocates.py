"""Fills memory."""

import time

import torch

# fails: import
hoard = [torch.ones(2**24) for _ in range(14)]
time.sleep(600)
