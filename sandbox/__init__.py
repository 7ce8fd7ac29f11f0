"""Simulated drives, written in OpenScene's format."""
