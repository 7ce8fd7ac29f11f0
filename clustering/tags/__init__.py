"""Tags for driving conditions, read from captions with a taxonomy of phrases."""
