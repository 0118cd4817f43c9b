"""Speed beside the peers, and accuracy on real surveys."""
