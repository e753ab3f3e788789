"""What runs inside a sandbox, beside the submission. The judge trusts none of it."""
