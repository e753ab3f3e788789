"""What the server's pages and the workbench's reports share: style, charts, templates and CSV."""
