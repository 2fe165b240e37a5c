"""From files to batches: reading, tokenising, caching and windows."""
