"""Each cluster's colour. It follows from the cluster's number, which lasts from run to run."""

PALETTE = (
    *("#3b6fb6", "#e8842c", "#3a9d5d", "#d1454b", "#8a63c2", "#1fa6b8", "#d868ab", "#b3a218"),
    *("#8c5a44", "#24406b", "#8fc15a", "#f0a58c", "#7db4e8", "#84204f", "#1c6650", "#f2c14e"),
    *("#bda0e3", "#a84a0e", "#68cdb4", "#5c6b1f"),
)
NOISE = "#b9c0ca"
NOT_SHOWN = "#e2e6ec"


def colours(nearest: dict[int, int]) -> dict[int, str]:
    """Give each cluster a colour, by number. `nearest` maps each number to its nearest cluster's.

    The number picks the colour from the palette. If two numbers pick the same one, the lower keeps
    it. The higher takes a spare colour, or failing that one which its nearest clusters do not have.
    """
    wanted = {PALETTE[number % len(PALETTE)] for number in nearest}
    spare = [colour for colour in PALETTE if colour not in wanted]
    given: dict[int, str] = {}
    for number in sorted(nearest):
        turn = [PALETTE[(number + step) % len(PALETTE)] for step in range(len(PALETTE))]
        if spare and turn[0] in given.values():
            given[number] = next(colour for colour in turn if colour in spare)
            spare.remove(given[number])
        else:
            near = {c for o, c in given.items() if o == nearest[number] or number == nearest[o]}
            given[number] = next((colour for colour in turn if colour not in near), turn[0])
    return given
