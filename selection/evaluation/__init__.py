"""Compares selection methods by the results of their trainings."""
