"""Reads OpenScene logs and nuPlan maps."""
