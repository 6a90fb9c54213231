"""The private training: count each level, choose its splits, and share the leaves."""
