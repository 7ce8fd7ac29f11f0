"""Drives and their clips: listing, splitting and joining them, and the scenes and maps of data sets."""
