"""What has changed since a run that worked, the likeliest cause first."""
