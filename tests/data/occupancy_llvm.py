"""Prints occupancy_llvm.tsv: the waves per SIMD that LLVM reports, on each processor from gfx9 on.

Usage: python3 occupancy_llvm.py PATH_OF_LLC > occupancy_llvm.tsv

It needs LLVM 24 or later. Earlier ones overlook the trap handler's SGPRs and the rounding of LDS.
"""

import re
import subprocess
import sys

# The last VGPR and SGPR that a kernel uses, its bytes of LDS, and the waves in its block.
KERNELS: list[tuple[int, int, int, int]] = [
    *[(vgpr, 9, 0, 1) for vgpr in (24, 40, 64, 72, 96, 123, 168, 255)],
    *[(3, sgpr, 0, 1) for sgpr in (58, 74, 85, 99)],
    *[(3, 9, lds, 1) for lds in (2049, 4097, 5121, 9000, 13000, 21845, 32769, 65536)],
    *[(3, 9, 0, 2), (3, 9, 4097, 2), (3, 9, 13000, 4), (3, 9, 21845, 4)],
]


def llc(*arguments: str, source: str = "") -> str:
    command = [sys.argv[1], "-mtriple=amdgcn-amd-amdhsa", *arguments]
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=True)
    return done.stdout + done.stderr


def kernel(number: int, vgpr: int, sgpr: int, lds: int, threads: int) -> str:
    operand = f"ptr addrspace(3) {f'@lds{number}' if lds else 'null'}"
    return f"""
@lds{number} = addrspace(3) global [{lds} x i8] poison
define amdgpu_kernel void @k{number}() "amdgpu-flat-work-group-size"="{threads},{threads}" {{
  call void asm sideeffect "", "v,~{{v{vgpr}}},~{{s{sgpr}}}"({operand})
  ret void
}}"""


def report(processor: str, wave: int, features: str) -> None:
    kernels = [(v, s, lds, waves * wave) for v, s, lds, waves in KERNELS]
    source = "".join(kernel(number, *row) for number, row in enumerate(kernels))
    text = llc(f"-mcpu={processor}", f"-mattr={features}", source=source)
    wgp = int(".workgroup_processor_mode: 1" in text)
    fields = (r"\.vgpr_count:", r"\.sgpr_count:", r"\.group_segment_fixed_size:", "; Occupancy:")
    columns = [re.findall(rf"{field} +(\d+)", text) for field in fields]
    for (*_, threads), *used, waves in zip(kernels, *columns, strict=True):
        print(processor, wave, wgp, *used, threads, waves, sep="\t")


print("processor", "wave", "wgp", "vgprs", "sgprs", "lds", "block", "waves_per_simd", sep="\t")
for name in re.findall(r"Select the (gfx(?:9\w\w|1\d\d\d)) processor", llc("-mcpu=help")):
    if name.startswith("gfx9"):
        report(name, 64, "")
        continue
    report(name, 32, "+wavefrontsize32")
    if not name.startswith("gfx125"):
        report(name, 64, "+wavefrontsize64,+cumode")
