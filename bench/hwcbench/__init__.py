"""The benchmark driver behind bench/hwc-bench."""
