"""The table of label issues."""
