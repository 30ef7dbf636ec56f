"""Saved files, and the snapshots that make an update all or nothing."""
