"""The trusted side of grading, which holds the answers and the clock and runs the sandboxes.

It never imports torch.
"""
