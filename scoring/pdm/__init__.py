"""The PDM-Closed planner, whose route and progress every plan is measured against."""
