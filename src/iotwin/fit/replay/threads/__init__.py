"""What a rank does side by side: its threads, its child processes and the queues between them."""
