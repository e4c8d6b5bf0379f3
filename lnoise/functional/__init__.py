"""Pure tensor functions, usable without Lightning."""
