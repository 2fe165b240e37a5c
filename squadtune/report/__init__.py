"""What users read about a sweep."""
