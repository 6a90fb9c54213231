"""One party has a model in ONNX, and the other asks it about rows."""
