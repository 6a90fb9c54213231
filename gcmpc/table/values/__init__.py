"""What cells mean: texts, numbers and dates."""
