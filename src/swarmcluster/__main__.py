"""`python -m swarmcluster`."""

from swarmcluster.cli import main

if __name__ == "__main__":
    main()
