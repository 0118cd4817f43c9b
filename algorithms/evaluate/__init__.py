"""Evaluate"""
