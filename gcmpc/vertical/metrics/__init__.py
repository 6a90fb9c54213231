"""How good a model is, from scores in the clear or from their shares."""
