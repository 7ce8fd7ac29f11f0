"""`pilot`: plans pilots, and runs them with a trainer."""
