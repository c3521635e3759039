"""The energy that is told no rules, and reading rules out of it."""
