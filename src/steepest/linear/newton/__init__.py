"""`method="auto"` for a model: Newton and quasi-Newton steps in measured curvature."""
