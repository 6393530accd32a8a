"""Long runs: the reply cache, ordered concurrency and the results file."""
