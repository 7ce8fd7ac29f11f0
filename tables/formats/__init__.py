"""Turns each file format, and Python's own values, into an Arrow table. Only `tables.io` chooses among them."""
