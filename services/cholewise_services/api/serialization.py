"""Parameter types and size-limited reading of request bodies."""

import io
from typing import Annotated, Any

import msgspec
from fastapi import Depends, HTTPException, Path, Query, Request

from cholewise_model.errors import CholewiseError
from cholewise_services.api.validation_errors import describe_body_error
from cholewise_services.values import MAX_PAGE_SIZE

MAX_JSON_BYTES = 256 * 1024
MAX_ID = 2**53

Id = Annotated[int, Path(ge=1, le=MAX_ID)]
IdQuery = Annotated[int | None, Query(ge=1, le=MAX_ID)]
Cursor = Annotated[int | None, Query(ge=1, le=MAX_ID, description="The `next` of the previous page.")]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)]
Text = Annotated[str | None, Query(max_length=200, pattern=r"^[^\x00]*$")]


async def read_body(request: Request, limit: int) -> bytes:
    if int(request.headers.get("content-length", 0)) <= limit:
        with io.BytesIO() as content:  # closing frees the buffer, even if a traceback retains this frame
            async for chunk in request.stream():
                content.write(chunk)
                if content.tell() > limit:
                    break
            else:
                return content.getvalue()
    raise HTTPException(413, f"The body is larger than {limit // 1024:,} KiB.", {"Connection": "close"})


def require_json_body(body_type: Any, limit: int) -> Any:
    """Return a dependency that decodes the JSON body as `body_type`. An empty body is decoded as `{}`."""
    decoder = msgspec.json.Decoder(body_type)

    async def decode_body(request: Request) -> Any:
        content = await read_body(request, limit)
        try:
            return decoder.decode(content or b"{}")
        except msgspec.ValidationError as error:
            raise CholewiseError(describe_body_error(error)) from None
        except RecursionError:
            raise HTTPException(400, "The body is nested too deeply.") from None
        except ValueError:
            raise HTTPException(400, "The body is not valid JSON in UTF-8.") from None

    return Depends(decode_body)
