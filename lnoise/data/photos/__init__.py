"""Images of any size: finding, decoding, caching and cropping them."""
