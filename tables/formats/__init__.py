"""A reader for each file format and for Python's own values, and the CSV and JSON Lines writers."""
