rocprofiler-sdk:
  counters:
    - name: SQ_WAVES
    - name: Wavefronts
      expression: reduce(SQ_WAVEZ,sum)
