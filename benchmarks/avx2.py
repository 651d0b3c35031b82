"""Run another benchmark with AVX2 on both sides: `python -m benchmarks.avx2 knn --data DATA`.

On a CPU with AVX-512, this holds numba, NumPy, OpenBLAS and faiss to what most laptops have. numba
compiles for AMD's Zen 3.
"""

import os
import subprocess
import sys

FEATURES = "avx,avx2,fma,bmi,bmi2,f16c,lzcnt,popcnt,movbe"
ENVIRONMENT = {
    "NUMBA_CPU_NAME": "znver3",
    "NUMBA_CPU_FEATURES": ",".join(f"+{name}" for name in FEATURES.split(",")),
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_OPT_LEVEL": "avx2",
}

if __name__ == "__main__":
    line = [sys.executable, "-m", f"benchmarks.{sys.argv[1]}", *sys.argv[2:]]
    sys.exit(subprocess.call(line, env=os.environ | ENVIRONMENT))
