"""Every measurement that needs a GPU."""
