"""Running a sweep on Ray Tune."""
