"""Speed, as ratios to plain code that does the same work in the same run."""
