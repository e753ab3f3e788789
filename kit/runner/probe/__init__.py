"""Watches a submission compute. Sharing its process, it can convict but never acquit."""
