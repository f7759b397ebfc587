// A kernel with the habits of AMD's own assembly: metadata version 1.0 and no target, tuning data
// with number keys, and shared memory that the descriptor and the metadata state differently.
.text
.globl count
.p2align 8
.type count, @function
count:
    s_load_dwordx2 s[0:1], s[0:1], 0
    v_mul_u32_u24 v1, 3, v0
    v_lshlrev_b32 v0, 2, v0
    s_waitcnt lgkmcnt(0)
    global_store_dword v0, v1, s[0:1]
    s_endpgm

.rodata
.p2align 6
.amdhsa_kernel count
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_group_segment_fixed_size 32
    .amdhsa_next_free_vgpr 2
    .amdhsa_next_free_sgpr 3
    .amdhsa_accum_offset 4
.end_amdhsa_kernel

.amdgpu_metadata
amdhsa.version: [1, 0]
custom.config:
  Multiples: { 3: 32 }
  Ratio: 0.5
amdhsa.kernels:
  - .name: count
    .symbol: count.kd
    .kernarg_segment_size: 8
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 16
    .private_segment_fixed_size: 0
    .wavefront_size: 64
    .sgpr_count: 3
    .vgpr_count: 2
    .max_flat_workgroup_size: 256
    .args:
      - { .name: out, .size: 8, .offset: 0, .value_kind: global_buffer, .address_space: global }
.end_amdgpu_metadata
