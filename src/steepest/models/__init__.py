"""The linear objective, and thin estimators on top."""
