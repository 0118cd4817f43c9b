"""Tables of samples, and the files that laboratories send them in."""
