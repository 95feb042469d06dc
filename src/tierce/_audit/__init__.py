"""Checks that the guarantee holds in the code as it runs."""
