"""The length of a clip, whatever the footage is stored as."""

CLIP_SECONDS = 10.0
