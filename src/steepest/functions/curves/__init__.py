"""Curves fitted to data."""
