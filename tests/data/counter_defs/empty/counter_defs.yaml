rocprofiler-sdk:
