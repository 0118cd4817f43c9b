"""Example data: the Meuse survey, and a generated watershed."""
