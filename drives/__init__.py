"""Clips, scenes, maps, splits and the tables that hold them."""
