"""Files: atomic writes, run folders, the layout of a checkpoint, and classes as plain data."""
