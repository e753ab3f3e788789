"""The `kit` commands. Each imports what it needs when it runs, so that `kit --help` is quick."""
