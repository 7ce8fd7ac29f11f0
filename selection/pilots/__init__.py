"""Plans pilot trainings, stores them, and collects their results."""
