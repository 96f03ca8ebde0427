"""Columns to features, for frames in Python and for files alike."""
