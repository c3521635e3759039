"""The local demo page."""
