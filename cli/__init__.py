"""Commands, progress and messages. The logic lives in the folders below."""
