"""Takes plans as tables, arrays or trajectories, and hands them out as the 4 s that are scored."""
