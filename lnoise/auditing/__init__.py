"""The audit as a job: open the input, embed it, judge it, and write the results."""
