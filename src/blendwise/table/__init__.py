"""Read users' files, infer a schema, and write predictions."""
