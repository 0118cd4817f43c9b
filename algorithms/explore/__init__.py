"""Explore"""
