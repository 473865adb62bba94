"""A router whose endpoints accept and return msgspec types, and the OpenAPI schemas of those types."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Request, Response
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Query

from cholewise_model.errors import CholewiseError
from cholewise_services.api import problems
from cholewise_services.api.security import require_permission
from cholewise_services.api.serialization import MAX_JSON_BYTES, require_json_body
from cholewise_services.auth.roles import UseCase

JSON = "application/json"
SCHEMAS: dict[str, Any] = {}
"""The schema of each named type that a route declares, for the OpenAPI `components` section."""


class JsonRouter(APIRouter):
    def define_route[F: Callable[..., Any]](
        self,
        route: str,
        use_case: UseCase[..., Any] | None = None,
        *,
        status: int = 200,
        media_type: str = JSON,
        example: object = None,
        response_example: object = None,
        request_content: dict[str, Any] | None = None,
        max_body_bytes: int = MAX_JSON_BYTES,
        **options: Any,
    ) -> Callable[[F], F]:
        """Return a decorator that serves an endpoint at `route` ("METHOD /path") to the roles of `use_case`.

        A parameter named `body` is decoded from JSON, and a result that is not a `Response` is encoded as JSON; their
        annotations become the OpenAPI schemas. `request_content` documents a body that the endpoint reads itself.
        The operation id is the endpoint's name, unless `options` pins it.
        """
        method, _, path = route.partition(" ")

        def register_endpoint(endpoint: F) -> F:
            signature, content = inspect.signature(endpoint), request_content
            parameters, result_type = dict(signature.parameters), signature.return_annotation
            if body := parameters.get("body"):
                content = {JSON: _describe_content(body.annotation, example)}
                dependency = require_json_body(body.annotation, max_body_bytes)
                parameters["body"] = body.replace(annotation=Annotated[body.annotation, dependency])
            handler = _encode_result(endpoint, status, media_type)
            handler.__signature__ = signature.replace(parameters=[*parameters.values()], return_annotation=Response)
            result = _describe_content(str if result_type is Response else result_type, response_example)
            problem = {problems.MEDIA_TYPE: _describe_content(problems.ProblemDocument)}
            error = {"description": "A problem document.", "content": problem}
            dependencies = [require_permission(use_case)] if use_case else []
            if f"{self.prefix}{path}".startswith("/v1/"):
                dependencies.append(Depends(_reject_unknown_parameters))
            self.add_api_route(
                path,
                handler,
                methods=[method],
                status_code=status,
                dependencies=dependencies,
                response_class=Response,
                responses={status: {"content": {media_type: result}}, "4XX": error, "5XX": error},
                openapi_extra=content and {"requestBody": {"required": True, "content": content}},
                **options,
            )
            return endpoint

        return register_endpoint


async def _reject_unknown_parameters(request: Request) -> None:
    """Raise for an undeclared or repeated query parameter, since an ignored filter would return other patients."""
    if not request.query_params:
        return
    parameters = get_flat_params(request.scope["route"].dependant)
    known = [parameter.alias for parameter in parameters if isinstance(parameter.field_info, Query)]
    for name in request.query_params:
        if name not in known:
            expected = f"The parameters are {', '.join(known)}." if known else "This route takes none."
            raise CholewiseError(f"Unknown query parameter `{name[:50]}`. {expected}")
        if len(request.query_params.getlist(name)) > 1:
            raise CholewiseError(f"The query parameter `{name}` is repeated.")


def _encode_result(endpoint: Callable[..., Any], status: int, media_type: str) -> Any:
    """Wrap `endpoint` to return a `Response`. A synchronous endpoint stays so, and runs in FastAPI's thread pool."""

    def build_response(result: object) -> Response:
        return (
            result if isinstance(result, Response) else Response(msgspec.json.encode(result), status, None, media_type)
        )

    async def call_async(**arguments: object) -> Response:
        return build_response(await endpoint(**arguments))

    def call_sync(**arguments: object) -> Response:
        return build_response(endpoint(**arguments))

    return wraps(endpoint)(call_async if inspect.iscoroutinefunction(endpoint) else call_sync)


def _describe_content(content_type: Any, example: object = None) -> dict[str, Any]:
    (schema,), definitions = msgspec.json.schema_components([content_type], ref_template="#/components/schemas/{name}")
    for name, definition in definitions.items():
        if SCHEMAS.setdefault(name, definition) != definition:
            raise TypeError(f"Two types in the API are named {name}.")
    return {"schema": schema} | ({"example": example} if example else {})
