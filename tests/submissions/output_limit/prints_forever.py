"""Prints without end."""

# fails: import
while True:
    print("x" * 10_000)
