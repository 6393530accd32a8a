"""Arguments and display."""
