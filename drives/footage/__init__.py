"""Videos and folders of frames: finds them, names their clips, and groups them into trips."""
