"""`symbol.json`: a list of nodes, each of which reads outputs of earlier ones."""

import json
from dataclasses import dataclass
from typing import Any, TypeAlias

from anydnn.errors import FileError

Output: TypeAlias = tuple[int, int]  # the number of a node, and of one of its outputs


@dataclass
class Node:
    operator: str
    name: str
    attributes: dict[str, str]
    inputs: list[Output]

    @property
    def is_variable(self) -> bool:
        return self.operator == "null"


class Symbol:
    """A graph whose structure has been checked. `source` names it in errors."""

    def __init__(self, text: str | bytes, source: object) -> None:
        self.text = text.encode() if isinstance(text, str) else text
        self._source = source
        try:
            document = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise self._malformed(f"it is not JSON: {error}") from None
        self.nodes: list[Node] = []
        for node in self._field(document, "nodes", list, "the file"):
            self.nodes.append(self._node(node, f"node {len(self.nodes)}"))
        self.heads = self._outputs(document, "heads", "the file")
        if not self.heads:
            raise self._malformed("it has no heads")

    def _node(self, node: Any, what: str) -> Node:
        operator, name = (self._field(node, key, str, what) for key in ("op", "name"))
        attributes = {}
        for key in ("param", "attr", "attrs"):  # as MXNet has called them in turn
            if key in node:
                attributes.update(self._field(node, key, dict, what))
        if not all(isinstance(value, str) for value in attributes.values()):
            raise self._malformed(f"{what} has an attribute that is not a string")
        inputs = self._outputs(node, "inputs", what)
        if operator == "null" and inputs:
            raise self._malformed(f"{what} is a variable, and has inputs")
        return Node(operator, name, attributes, inputs)

    def _outputs(self, owner: Any, key: str, what: str) -> list[Output]:
        outputs = []
        for entry in self._field(owner, key, list, what):
            match entry:
                case [int(node), int(index), *_] if 0 <= node < len(self.nodes) and index >= 0:
                    outputs.append((node, index))
                case _:
                    raise self._malformed(f"one of the {key} of {what} is no earlier node's output")
        return outputs

    def _field(self, owner: Any, key: str, kind: type, what: str) -> Any:
        if not isinstance(owner, dict) or not isinstance(owner.get(key), kind):
            raise self._malformed(f"{what} needs a {kind.__name__} as its {key!r}")
        return owner[key]

    def _malformed(self, problem: str) -> FileError:
        return FileError(f"{self._source} is not a valid symbol: {problem}")
