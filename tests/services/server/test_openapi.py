"""The OpenAPI document keeps every name that release 0.1.0 published."""

from collections import defaultdict
from pathlib import Path

from cholewise_services.server.app import create_app
from cholewise_services.server.metrics import Metrics

# `collect_names` of release 0.1.0's document, one line for each location. It is never regenerated.
RELEASED_NAMES = Path(__file__).with_name("openapi-0.1.0.txt")


def walk_schema(schema, location):
    """Yield (location, name) for each field, enum value and referenced schema name in `schema`."""
    if "$ref" in schema:
        yield location, "@" + schema["$ref"].rpartition("/")[2]
    for value in [schema["const"]] if "const" in schema else schema.get("enum", ()):
        yield location, f"={value}"
    for name, field_schema in schema.get("properties", {}).items():
        yield location, name
        yield from walk_schema(field_schema, f"{location}.{name}")
    children = [schema.get(key) for key in ("items", "additionalProperties", "propertyNames")]
    children += [child for key in ("anyOf", "oneOf", "allOf", "prefixItems") for child in schema.get(key, ())]
    for child in children:
        if isinstance(child, dict):
            yield from walk_schema(child, location)


def walk_operation(operation, location):
    yield location, "#" + operation["operationId"]
    for parameter in operation.get("parameters", ()):
        yield location, f"{parameter['in']}:{parameter['name']}"
        yield from walk_schema(parameter["schema"], f"{location} {parameter['name']}")
    for status, body in {"body": operation.get("requestBody", {}), **operation["responses"]}.items():
        for media_type, content in body.get("content", {}).items() if not status.endswith("XX") else ():
            yield location, f"{status}:{media_type}"
            yield from ((at, f"{status}:{name}") for at, name in walk_schema(content.get("schema", {}), location))


def collect_names(document):
    """Return the set of public names at each location (an operation, a parameter, a schema or a field)."""
    pairs = []
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            pairs += walk_operation(operation, f"{method.upper()} {path}")
    for name, schema in document["components"]["schemas"].items():
        pairs += [("schemas", name), *walk_schema(schema, name)]
    names = defaultdict(set)
    for location, name in pairs:
        names[location].add(name)
    return names


def test_openapi_document_loses_and_renames_nothing_since_the_first_release(service):
    actual = collect_names(create_app(service.context, Metrics(service.database)).openapi())
    expected = dict(line.split(" | ") for line in RELEASED_NAMES.read_text().splitlines())
    assert "GET /v1/encounters/{id}/recommendation" in expected
    missing = {location: set(names.split()) - actual[location] for location, names in expected.items()}
    assert {location: names for location, names in missing.items() if names} == {}
