"""The rules, and every test of them that needs no torch. docs/rules.md is the policy."""
