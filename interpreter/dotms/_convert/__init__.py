"""Make a .ms from ONNX. Running a model imports none of this."""
