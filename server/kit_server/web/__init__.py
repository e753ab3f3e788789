"""The server's HTTP layer: the official API, and server-rendered pages."""
