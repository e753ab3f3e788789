"""The code that runs inside a sandbox, in the submission's process. The judge does not trust it."""
