"""From clips to captions. `job` is the way in, `video` reads frames, and `backends` holds the models."""
