"""A schema's rules: parsed, checked on ranges of codes, and enforced."""
