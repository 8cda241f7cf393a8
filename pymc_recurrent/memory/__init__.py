"""What a clock remembers of earlier events: one kind to a file."""
