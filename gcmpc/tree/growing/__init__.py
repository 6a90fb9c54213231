"""The private training: count each level, choose its tests, and share the leaves."""
