"""What is new about a batch of clips: its tags, its words and its wording, against the pool's."""
