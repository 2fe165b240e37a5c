"""What to try and when to stop it, and the study that records both."""
