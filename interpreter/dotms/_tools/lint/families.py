"""Every rule, in the order of the page."""

from dotms._tools.lint import files

FAMILIES = (files.family,)
RULES = tuple(rule for family in FAMILIES for rule in family.rules)
