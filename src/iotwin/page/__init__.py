"""What a report says, as blocks, and how a terminal and a browser show them."""
