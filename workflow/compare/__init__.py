"""`compare`: every method at every budget and seed."""
