"""Fills memory."""

import time

import torch

# fails: import
hoard = [torch.ones(2**24) for _ in range(40)]
time.sleep(600)
