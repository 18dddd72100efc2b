"""SSH as the user has configured it, through paramiko or the system's ssh."""
