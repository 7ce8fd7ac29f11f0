"""Reads OpenScene logs, NAVSIM's scene filters and nuPlan maps."""
