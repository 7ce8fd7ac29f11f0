"""From footage to captions: frame sampling, prompts, back ends and the batch job."""
