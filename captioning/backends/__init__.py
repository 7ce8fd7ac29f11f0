"""The models that write captions, each behind the `Captioner` interface of `base`."""
