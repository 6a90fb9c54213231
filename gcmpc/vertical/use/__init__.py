"""The jobs on a trained model: prediction, scoring and stability."""
