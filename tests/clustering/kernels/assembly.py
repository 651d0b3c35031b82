"""Print the instructions of each innermost loop as JSON, for the triple and CPU that are given.

It runs as a program, because numba fixes its CPU on import. The sums are checked on this machine.
"""

import json
import re
import sys

import numba
import numpy as np
from llvmlite import binding

from swarmcluster.clustering.kernels import integer_simd
from swarmcluster.clustering.kernels.simd import (
    LANES,
    add_squared_gap,
    row_starts,
    store,
    tile_sums,
)


def instructions(loop, size, machine):
    starts = row_starts(size)

    @numba.njit(_nrt=False)
    def tile(panel, rows, count, out):
        totals = loop(panel, 0, rows, starts(0, size, count), count)
        for i in range(size):
            store(out, i * LANES, totals[i])

    rng = np.random.default_rng(0)
    panel = rng.integers(-99, 99, (3, LANES, 2), np.int16)
    rows, out = rng.integers(-99, 99, (size, 3, 2), np.int16), np.zeros((size, LANES), np.float32)
    tile(panel.view("f4").ravel(), rows.view("f4").ravel(), 3, out)
    if loop is integer_simd.dot_shorts:
        assert (out.view("i4") == np.einsum("jlh,rjh->rl", panel.astype(int), rows)).all()

    code = re.sub(r'target \w+ =.*|"target-\w+"="[^"]*"', "", tile.inspect_llvm(tile.signatures[0]))
    module = binding.parse_assembly(code)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    blocks = re.split(r"\n(?=\.LBB)", machine.emit_assembly(module))
    body = max(blocks, key=lambda block: len(re.findall("madd|mla", block)))
    return re.findall(r"\n\t(\w.*)", re.split(r"\t(?:b\.|j)", body)[0])


if __name__ == "__main__":
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    triple, cpu = sys.argv[1:]
    integer_simd.IS_ARM = triple.startswith("aarch64")
    target = binding.Target.from_triple(triple).create_target_machine(cpu=cpu, opt=3)
    loops = {"floats": (tile_sums(add_squared_gap, 6), 6), "shorts": (integer_simd.dot_shorts, 4)}
    print(json.dumps({name: instructions(*loop, target) for name, loop in loops.items()}))
