"""Hands clips on, as NAVSIM splits or as footage. `export` is the way in."""
