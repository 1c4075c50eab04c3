"""Every rule, in the order of the page."""

from dotms._tools.lint import arrays, control, elementwise, files, layers, others, reductions, weights

FAMILIES = tuple(module.family for module in (files, elementwise, reductions, layers, arrays, others, control, weights))
RULES = tuple(rule for family in FAMILIES for rule in family.rules)
