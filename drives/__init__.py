"""Reads footage and driving logs as clips and scenes, and keeps each drive whole across splits."""
