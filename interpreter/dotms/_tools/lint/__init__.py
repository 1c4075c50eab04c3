"""Say what the official runtime would refuse or compute differently."""
