"""Find out what is in your drives, and which clips to train on next."""
