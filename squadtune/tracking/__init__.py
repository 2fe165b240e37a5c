"""Mirrors studies to MLflow and serves its UI."""
