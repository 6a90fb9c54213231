"""Using a trained tree with the peer."""
