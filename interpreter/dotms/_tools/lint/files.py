"""The file as a whole."""

from dotms._tools.lint.rule import FILE, FROM_2_0, Family
from dotms._tools.lint.site import Site

family = Family("Files, operators and dtypes")


@family.refuses(FILE, "Does not read the v0 schema", "Reads it", "Run `dotms upgrade`", FROM_2_0)
def v0_schema(s: Site) -> object:
    return s.wiring.graph.origin.schema == "v0"
