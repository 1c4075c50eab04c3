"""The model in memory, and what can be known of its values. Every other layer builds on these types."""
