"""Print the JSON Schema of results.json: `python -m harness.reports.schema`."""

import json
from typing import Any

import msgspec

from harness.results import Run


def schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Run)}


if __name__ == "__main__":
    print(json.dumps(schema(), indent=1))
