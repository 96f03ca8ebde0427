"""Users' files to arrays, and the saved model."""
