"""Write models as files."""
