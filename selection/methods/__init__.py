"""The selection methods: ours, the published one and the baselines."""
