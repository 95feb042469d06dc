"""The public facts about a table."""
