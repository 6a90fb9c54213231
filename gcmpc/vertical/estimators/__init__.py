"""The jobs by scikit-learn's conventions."""
