"""What trains and evaluates a planner: Hydra-MDP, a command or a Python callable."""
