"""Set-up"""
