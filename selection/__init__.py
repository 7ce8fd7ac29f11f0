"""From domains to a selection: pilots, scaling curves, allocation and ranking."""
