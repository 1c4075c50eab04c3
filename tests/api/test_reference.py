import runpy
from pathlib import Path


def test_the_api_reference_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "generate_api.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["render"](), "run docs/generate_api.py"
