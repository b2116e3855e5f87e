"""What a job was seen to do."""
