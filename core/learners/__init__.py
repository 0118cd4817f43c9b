"""The catalogue of learners, and the plain arrays that each is converted to."""
