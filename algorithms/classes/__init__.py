"""Texture and classes"""
