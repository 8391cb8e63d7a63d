"""CPU pinning and NUMA admission, on real kubelets with plain pods."""
