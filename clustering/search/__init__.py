"""Searching captions, by query or by example."""
