rocprofiler-sdk:
  counters:
    - name: SQ_INSTS_VALU_MFMA_MOPS_F8
