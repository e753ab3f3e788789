"""The contest server: its database, queue, API and web pages. It never imports torch.

docs/architecture.md lists the modules.
"""
