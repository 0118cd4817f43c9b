"""Map a property"""
