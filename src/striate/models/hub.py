"""Files of models on Hugging Face."""

import re
from pathlib import Path

from ..errors import StriateError

REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_LONGEST_WAIT = 2**31 // 1000  # seconds that a socket can be polled for; users of a proxy may ask for years


def download(repository: str, name: str, advice: str) -> Path:
    """Fetch a file once. Later calls use the cached one, and so need no network."""
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    try:
        cached = try_to_load_from_cache(repository, name)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, name))
    except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
        raise StriateError(
            f"{name} of {repository} is not on this computer and could not be downloaded "
            f"({type(error).__name__}). Check the name and the network, or {advice}"
        ) from error
