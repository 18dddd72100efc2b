"""What several checks share. No check is registered here."""
