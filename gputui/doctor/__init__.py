"""`gputui doctor`: gputui held against the real driver and nvidia-smi."""
