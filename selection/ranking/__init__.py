"""Orders the clips within each domain."""
