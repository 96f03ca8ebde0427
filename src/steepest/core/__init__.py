"""What every descent shares: the driver, settings, rules, history, verdict and result. It knows no data."""
