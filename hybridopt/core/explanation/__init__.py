"""What a result tells about its solution and its function, without further evaluations."""
