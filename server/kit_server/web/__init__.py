"""The HTTP side: the official API, and server-rendered pages."""
