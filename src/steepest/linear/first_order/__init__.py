"""A model under a named rule, in full batches or in epochs."""
