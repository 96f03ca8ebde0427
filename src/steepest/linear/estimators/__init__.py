"""The scikit-learn estimators, and the checks of what users pass to them."""
