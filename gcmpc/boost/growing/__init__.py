"""Growing the trees with the peer."""
