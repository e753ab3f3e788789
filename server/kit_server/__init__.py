"""The grading server. No torch. docs/server.md has the map."""
