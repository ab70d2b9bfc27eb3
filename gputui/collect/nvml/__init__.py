"""The only code that talks to the NVIDIA driver."""
