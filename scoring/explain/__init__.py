"""Says and draws why a plan got its score."""
