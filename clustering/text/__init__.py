"""Turns captions into terms, TF-IDF vectors or embeddings."""
