import os

# Else ONNX Runtime would send usage statistics from every test that imports it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
