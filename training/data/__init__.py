"""Turns clips into the inputs and labels that the network trains on."""
