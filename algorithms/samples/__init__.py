"""Samples"""
