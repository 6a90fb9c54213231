"""Bristol circuit files. Bit i of an input or an output is its wire i."""
