"""Take the URLs of input apart and put them together, keeping hosts, accounts and archives.

A file system's own paths lack those, so a URL is never made from a path alone.
"""

import posixpath
from collections.abc import Iterator

from fsspec.utils import infer_compression

from swarmcluster.storage import files


def _split(url: str) -> tuple[str, str, str]:
    """What comes before the link of a chain that names the file, that link, and the rest."""
    if files.is_local(url):
        return "", url, ""
    link = next(link for link in url.split("::") if "://" in link)
    if is_web(link):
        link = link.partition("?")[0]
    return url.partition(link)


def own_part(url: str) -> str:
    """A URL without its query, or the archive or cache that it is in: it ends with the name."""
    return _split(url)[1]


def is_web(url: str) -> bool:
    """Whether a URL is HTTP or HTTPS. Those have no folders or patterns."""
    return url.startswith(("http://", "https://"))


def compression(url: str) -> str | None:
    """fsspec's name for the compression that a file's name shows."""
    return infer_compression(own_part(url))  # type: ignore[no-any-return]


def inside(url: str, name: str) -> str:
    """The URL of something in a folder."""
    before, own, after = _split(url)
    return f"{before}{own}{'' if own.endswith('/') else '/'}{name}{after}"


def without(url: str, ending: str) -> str:
    """A URL without the `ending` of its own path."""
    before, own, after = _split(url)
    return before + own.removesuffix(ending) + after


def folders_above(url: str) -> Iterator[str]:
    """The URL of each folder that holds a file, the nearest first."""
    before, own, after = _split(url)
    protocol, mark, path = own.rpartition("://")
    while "/" in path or (path and after):  # an archive's top has no name
        path = path.rpartition("/")[0]
        if path or after:
            yield f"{before}{protocol}{mark}{path}{after}"


def name_of(url: str) -> str:
    """A file's own name."""
    return posixpath.basename(own_part(url))
