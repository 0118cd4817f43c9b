"""Covariates"""
