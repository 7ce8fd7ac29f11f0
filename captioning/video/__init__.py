"""Chooses and decodes the frames that a model sees. `frames` is the way in."""
