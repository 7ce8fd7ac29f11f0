"""Compiled planar geometry: oriented boxes, polygons, paths, and a grid over them."""
