"""What each template accepts."""
