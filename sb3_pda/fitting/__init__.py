"""Fitting networks to targets, and the running statistics that keep them well scaled."""
