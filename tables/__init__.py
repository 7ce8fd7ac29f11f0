"""Reads, checks and writes tables. `io` has the one reader and the one writer."""
