"""Judges requests and bodies by upstream's swagger.yaml."""

import json
import re
import sys
from pathlib import Path
from typing import Any

import jsonschema
import yaml

Json = Any


def adapted(schema: Json, is_closed: bool) -> Json:
    """As Go reads it: null stands for any value, and a closed object takes no unknown field."""
    if isinstance(schema, list):
        return [adapted(item, is_closed) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = {key: adapted(value, is_closed) for key, value in schema.items()}
    if isinstance(schema.get("type"), str):
        result["type"] = [schema["type"], "null"]
        if is_closed and "properties" in schema:
            result["additionalProperties"] = False
    # Some patterns are Go's own dialect.
    if isinstance(schema.get("pattern"), str):
        try:
            re.compile(schema["pattern"])
        except re.error:
            del result["pattern"]
    return result


class Swagger:
    def __init__(self, path: Path) -> None:
        self.document = yaml.load(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self.definitions = {closed: adapted(self.document["definitions"], closed) for closed in (True, False)}

    def check(self, value: Json, schema: Json, is_closed: bool) -> None:
        """`schema` may be the name of a definition."""
        if isinstance(schema, str):
            schema = {"$ref": f"#/definitions/{schema}"}
        whole = {**schema, "definitions": self.definitions[is_closed]}
        formats = jsonschema.FormatChecker(["uuid", "ipv4", "ipv6"])
        jsonschema.Draft4Validator(whole, format_checker=formats).validate(value)

    def operation(self, method: str, path: str) -> tuple[Json, dict[str, str]]:
        for template, methods in self.document["paths"].items():
            pattern = self.document["basePath"] + re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template)
            if (match := re.fullmatch(pattern, path)) and method.lower() in methods:
                return methods[method.lower()], match.groupdict()
        raise LookupError(f"upstream has no route {method} {path}")

    def check_parameters(self, operation: Json, given: dict[str, dict[str, Json]]) -> None:
        """`given` holds the parameters by their place: path, query, header, formData or body."""
        listed = operation.get("parameters", [])
        unknown = set(given["query"]) - {each["name"] for each in listed if each["in"] == "query"}
        assert not unknown, f"unknown query parameters: {unknown}"
        for each in listed:
            value = given[each["in"]].get("" if each["in"] == "body" else each["name"])
            if value is None:
                assert not each.get("required"), f"{each['name']} is required"
            elif each["in"] == "body":
                self.check(value, each["schema"], is_closed=True)
            elif each["type"] == "integer":
                int(value)
            elif each["type"] == "string":
                self.check(value, {key: each[key] for key in ("type", "format", "enum") if key in each}, True)


if __name__ == "__main__":
    # Checks each [definition, value] of the JSON list on standard input.
    swagger = Swagger(Path(sys.argv[1]))
    for definition, body in json.load(sys.stdin):
        swagger.check(body, definition, is_closed=False)
