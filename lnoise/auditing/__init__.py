"""Finding wrong labels and out-of-set images from features. `lnoise.audit` and Triage are built on it."""
