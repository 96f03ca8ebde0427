"""The method: one driver, rules, step control, stopping, verdict and result. It knows no data."""
