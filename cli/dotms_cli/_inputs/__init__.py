"""Turn files and options into the arrays that a model takes."""

from dotms_cli._inputs.arguments import InputFiles
from dotms_cli._inputs.preparation import Preparation
from dotms_cli._inputs.reader import InputFile, InputReader

__all__ = ["InputFile", "InputFiles", "InputReader", "Preparation"]
