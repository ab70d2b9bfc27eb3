"""What `gputui run` does around a command."""
