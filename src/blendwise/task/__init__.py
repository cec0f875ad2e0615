"""What kind of target this is, and how it is scored."""
