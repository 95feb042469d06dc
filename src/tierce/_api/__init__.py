"""The calls that users make. Each command is a thin shell over one of them."""
