"""Calls, branches and tensor lists."""
