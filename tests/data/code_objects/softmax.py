"""Compiles a Triton kernel with no GPU: python softmax.py gfx90a softmax.hsaco"""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def softmax(x: tl.tensor, out: tl.tensor, columns: tl.tensor, BLOCK: tl.constexpr) -> None:
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * columns + column
    row = tl.load(x + at, mask=column < columns, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + at, powers / tl.sum(powers, axis=0), mask=column < columns)


def main(processor: str, path: str) -> None:
    signature = {"x": "*fp32", "out": "*fp32", "columns": "i32", "BLOCK": "constexpr"}
    # What Triton's own launcher assumes of tensors below 2 GiB. It allows buffer instructions.
    small = [["tt.divisibility", 16], ["tt.pointer_range", 32]]
    source = ASTSource(softmax, signature, {"BLOCK": 512}, attrs={(0,): small, (1,): small})
    wave_size = 64 if processor.startswith("gfx9") else 32
    kernel = triton.compile(source, target=GPUTarget("hip", processor, wave_size))
    Path(path).write_bytes(kernel.asm["hsaco"])
    facts = kernel.metadata
    print(f"{facts.name}: {facts.num_warps * wave_size} threads, {facts.shared} shared bytes")


if __name__ == "__main__":
    main(*sys.argv[1:])
