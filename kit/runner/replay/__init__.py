"""`Submission(cuda_graph=True)`: replays the training pass as a CUDA graph."""
