"""Lines of styled text, shared by the live view and printed output."""
