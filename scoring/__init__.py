"""The EPDMS simulator and its rules."""
