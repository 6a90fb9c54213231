"""From an owner's table to a network's inputs, under a schema."""
