"""Logs of nvidia-smi, read as snapshots: its CSV, and its table in a loop."""
