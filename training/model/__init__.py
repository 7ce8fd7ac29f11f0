"""The Hydra-MDP network and its parts."""
