"""Convert one model with the official converter, which needs Python 3.7. Usage: convert.py SOURCE"""

import sys
from pathlib import Path

import mindspore_lite as lite

KINDS = {".onnx": lite.FmkType.ONNX, ".tflite": lite.FmkType.TFLITE, ".pb": lite.FmkType.TF}
INT8_WEIGHTS = """[common_quant_param]
quant_type=WEIGHT_QUANT
bit_num=8
min_quant_weight_size=0
min_quant_weight_channel=1
"""


def convert(source):
    config = ""
    if source.stem == "int8_weights":
        config = str(source.with_suffix(".cfg"))
        Path(config).write_text(INT8_WEIGHTS)
    converter = lite.Converter()
    converter.save_type, converter.optimize = lite.ModelType.MINDIR_LITE, "general"
    converter.convert(KINDS[source.suffix], str(source), str(source.with_suffix("")), config_file=config)


if __name__ == "__main__":
    convert(Path(sys.argv[1]))
