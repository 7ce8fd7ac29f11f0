"""Captions from the map, boxes and motion in a log, with no model."""
