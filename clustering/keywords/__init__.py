"""Says what each domain is about."""
