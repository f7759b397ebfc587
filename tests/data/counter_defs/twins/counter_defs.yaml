rocprofiler-sdk:
  counters:
    - name: SQ_WAVES
    - name: SQ_INSTS_VALU_FMA_F32
    - name: LDSBankConflict
      expression: reduce(SQ_WAVES,sum)
    - name: LdsBankConflict
      expression: reduce(SQ_INSTS_VALU_FMA_F32,sum)
    - name: TWIN
      expression: reduce(SQ_WAVES,sum)
    - name: twin
      expression: reduce(SQ_INSTS_VALU_FMA_F32,sum)
