"""Worker processes, in which graders and the screen run under a time bound."""
