"""Loggers that keep what Lightning's would lose."""
