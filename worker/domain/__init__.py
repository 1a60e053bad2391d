"""Domains: what a journey is, and which fields the model reads."""
