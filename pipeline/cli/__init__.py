"""The command line. Nothing below this folder prints."""
