"""Fits clusters to caption vectors, and places new captions in them."""
