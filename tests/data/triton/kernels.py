"""Compiles a softmax and a matrix product with Triton, which needs no GPU, into this directory."""

import os
from pathlib import Path

# Line tables would hold this machine's paths.
os.environ["TRITON_DISABLE_LINE_INFO"] = "1"

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def softmax(out: tl.tensor, x: tl.tensor, columns: tl.int32, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * columns + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < columns
    row = tl.load(x + at, mask=inside, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + at, powers / tl.sum(powers, axis=0), mask=inside)


@triton.jit
def matmul(
    c: tl.tensor, a: tl.tensor, b: tl.tensor, m: tl.int32, n: tl.int32, k: tl.int32, TILE: tl.constexpr
) -> None:
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), dtype=tl.float32)
    for start in range(0, k, 32):
        across, down = start + tl.arange(0, 32)[None, :], start + tl.arange(0, 32)[:, None]
        left = tl.load(a + rows * k + across, mask=(rows < m) & (across < k), other=0.0)
        right = tl.load(b + down * n + columns, mask=(down < k) & (columns < n), other=0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total, mask=(rows < m) & (columns < n))


def build(kernel: triton.JITFunction, types: list[str], constant: int, target: GPUTarget) -> None:
    # What Triton's launcher would find of a tensor: it is aligned, and smaller than 2 GiB.
    facts = [["tt.divisibility", 16], ["tt.pointer_range", 32]]
    source = triton.compiler.ASTSource(
        kernel,
        dict(zip(kernel.arg_names, types + ["constexpr"])),
        {kernel.arg_names[-1]: constant},
        {(index,): facts for index, name in enumerate(types) if name.startswith("*")},
    )
    compiled = triton.compile(source, target=target)
    path = Path(__file__).with_name(f"{compiled.name}-{target.arch}.co")
    path.write_bytes(compiled.asm["hsaco"])
    print(f"{path.name}: {compiled.metadata.num_warps} waves, {compiled.metadata.shared} bytes of LDS")


for processor, width in [("gfx90a", 64), ("gfx942", 64), ("gfx950", 64), ("gfx1100", 32), ("gfx1201", 32)]:
    gpu = GPUTarget("hip", processor, width)
    build(softmax, ["*fp32", "*fp32", "i32"], 512, gpu)
    build(matmul, ["*fp32", "*fp16", "*fp16", "i32", "i32", "i32"], 64, gpu)
