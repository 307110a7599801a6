"""Steps that read one dataset and publish another."""
