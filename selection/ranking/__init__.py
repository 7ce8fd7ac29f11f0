"""Orders the clips within each domain. `rank` is the way in."""
