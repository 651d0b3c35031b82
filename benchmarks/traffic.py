"""The requests and downloads of a job on S3, as the server counts them."""

import logging
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas
import s3fs
from moto.server import create_backend_app
from werkzeug.serving import make_server

from benchmarks.common import blobs, parser, print_table
from benchmarks.processes import command

CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@contextmanager
def counting_server(log: list[tuple[str, str, int]]) -> Iterator[str]:
    """The address of a mock of S3, which logs each request's verb, path and reply's bytes."""
    mock = create_backend_app("s3")

    def counted(request: dict[str, Any], respond: Any) -> list[bytes]:
        reply = b"".join(mock(request, respond))
        log.append((request["REQUEST_METHOD"], request["RAW_URI"], len(reply)))
        return [reply]

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, counted, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()


def main() -> None:
    line = parser(__doc__)
    line.add_argument("--rows", type=int, nargs="+", default=[200_000, 2_000_000])
    line.add_argument("--methods", nargs="+", default=["ant", "bee"])
    line.add_argument("--list", action="store_true", help="print every request")
    given, rows = line.parse_args(), []
    log: list[tuple[str, str, int]] = []
    with counting_server(log) as address:
        fs = s3fs.S3FileSystem(endpoint_url=address, key="dummy", secret="dummy")
        fs.mkdir("bucket")
        for n_rows in given.rows:
            frame = pandas.DataFrame(blobs(n_rows, 16)[0]).add_prefix("x")
            fs.pipe("bucket/in.parquet", data := frame.to_parquet(use_dictionary=False))
            for method in given.methods:
                log.clear()
                output, workers = (
                    f"s3://bucket/{method}{n_rows}.zarr",
                    ["--scheduler", "processes", "--workers", 2],
                )
                command(
                    "run",
                    "s3://bucket/in.parquet",
                    "-o",
                    output,
                    "--method",
                    method,
                    *workers,
                    AWS_ENDPOINT_URL=address,
                    **CREDENTIALS,
                )
                verbs, down = Counter(verb for verb, _, _ in log), sum(size for _, _, size in log)
                rows.append(
                    [
                        method,
                        f"{n_rows:,}",
                        len(log),
                        verbs["PUT"],
                        len(data) / 1e6,
                        down / len(data),
                    ]
                )
                for request in log if given.list else []:
                    print(*request)
    print_table(
        ["Method", "Rows", "Requests", "Of those, writes", "Input, MB", "Downloaded / input"], rows
    )


if __name__ == "__main__":
    main()
