"""Simulates the ego as it follows a plan, and replays the traffic around it."""
