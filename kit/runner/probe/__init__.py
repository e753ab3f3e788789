"""The probes, which inspect a submission's values while it runs.

They share the submission's process. So a finding is evidence of a broken rule, but the lack of one
is not proof that the rules were kept.
"""
