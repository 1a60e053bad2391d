"""Analyses of events: they read, and store nothing."""
