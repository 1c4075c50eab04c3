"""The C core. Its extension modules are absent if the install found no compiler."""
