"""The self-contained model folder: making it, and answering from it."""
