"""Hydra-MDP: its vocabulary, model, labels and training."""
