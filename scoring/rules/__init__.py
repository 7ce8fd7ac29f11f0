"""EPDMS's sub-scores, one module for each kind. `evaluate` applies them all."""
