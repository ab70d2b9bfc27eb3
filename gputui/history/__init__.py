"""What has been seen, in bounded memory."""
