"""Apply"""
