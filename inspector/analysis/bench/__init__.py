"""What limits the speed: pure functions of the measurements."""
