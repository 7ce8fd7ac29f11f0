"""`run`: the whole loop in one folder, resumably."""
