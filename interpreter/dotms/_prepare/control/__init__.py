"""Turn every form of control flow into pure functions with sorted nodes."""
