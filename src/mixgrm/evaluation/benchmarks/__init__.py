"""The public benchmarks: where each lives, how it is read, and how it is scored."""
