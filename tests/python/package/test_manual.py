import re
from pathlib import Path

import anydnn


def test_the_examples_of_the_manual_run():
    manual = (Path(__file__).parents[3] / "docs/python.md").read_text()
    names = {}
    anydnn.manual_seed(0)
    for example in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(example, names)  # noqa: S102
    assert names["loss"].item() < 0.1
    assert names["indices"].shape == (8, 5)
