"""The competition kit for One Layer Deeper. docs/architecture.md has the map."""
