"""Closed descriptions of what to compute. A plan is public, and holds data, never code."""
