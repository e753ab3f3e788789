"""Sets nothing."""

# fails: import
x = 1
