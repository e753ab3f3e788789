"""The trusted side: holds the answers and the clock, and runs the sandboxes. No torch."""
