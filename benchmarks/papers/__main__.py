"""Rerun the papers' experiments and print the published figures beside ours."""

from importlib import import_module

from benchmarks.common import parser

PAPERS = ("ant", "bee", "fuzzy", "som", "overlap")

if __name__ == "__main__":
    arguments = parser(__doc__, data=True)
    arguments.add_argument("--only", choices=PAPERS)
    options = arguments.parse_args()
    for paper in [options.only] if options.only else PAPERS:
        print(f"## {paper}\n")
        import_module(f"benchmarks.papers.{paper}").main(options.data)
