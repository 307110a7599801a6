"""Why a storage client failed, in words that never quote it: its messages hold URLs, signatures and keys."""

import os

_NO_KEYS = {"NoCredentialsError", "PartialCredentialsError", "CredentialRetrievalError", "DefaultCredentialsError"}
_KEYS = {
    "s3fs": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    "gcsfs": "GOOGLE_APPLICATION_CREDENTIALS",
    "aiohttp": "the URL's signature, which may have expired",
}
_REFUSED = (401, 403)


def cause_of(error: BaseException, module: str) -> str:
    """`module` is the client that raised it."""
    chain = [error]
    while (earlier := chain[-1].__cause__) and earlier not in chain:
        chain.append(earlier)
    kinds = " ".join(type(link).__name__ for link in chain)
    if _NO_KEYS & set(kinds.split()):
        return f"no credentials were found. Set {_KEYS[module]}"
    if "ProfileNotFound" in kinds:
        return "the profile that AWS_PROFILE names does not exist"
    if "ParamValidationError" in kinds:
        return "that is not a valid name for a bucket or an object"
    status, answer = next(filter(None, map(_answer, chain)), (None, None))
    if status in _REFUSED or (answer and isinstance(error, PermissionError)):
        return f"access was refused ({answer}). Check {_KEYS[module]}"
    if status == 404 or (isinstance(chain[-1], FileNotFoundError) and not chain[-1].filename):
        return "there is no such object"
    if answer:
        return f"the server answered {answer}"
    if "SSL" in kinds or "Certificate" in kinds:
        return "TLS failed. Check the server's certificate"
    if any(word in kinds for word in ("Connect", "Timeout", "Payload", "Incomplete", "Stream", "HTTPClient")):
        return "the connection failed or was dropped. Run the command again to continue"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return f"the client failed with {type(chain[-1]).__name__}"


def _answer(error: BaseException) -> tuple[int | None, str] | None:
    """The HTTP status and the server's word for it, wherever botocore, aiohttp and gcsfs keep them."""
    if isinstance(response := getattr(error, "response", None), dict) and "Error" in response:
        status, code = response.get("ResponseMetadata", {}).get("HTTPStatusCode"), response["Error"].get("Code", "")
        return status, code if code.isalpha() else f"HTTP {status}"
    if type(error) is OSError and str(error).startswith("Forbidden"):  # All that gcsfs says of a 403.
        return 403, "HTTP 403"
    status = getattr(error, "status", None) or getattr(error, "code", None)
    return (status, f"HTTP {status}") if isinstance(status, int) else None
