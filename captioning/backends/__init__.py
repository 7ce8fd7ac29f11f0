"""The models that write captions. `base` has their interface, and `registry` lists the built-in ones."""
