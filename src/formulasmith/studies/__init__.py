"""Published studies, run again with our figures beside theirs."""
