"""Fits scaling curves to the pilots, and from them allocates the budget and forecasts its gain."""
