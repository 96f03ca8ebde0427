"""Where rows lie, and how a task reaches each block of them."""
