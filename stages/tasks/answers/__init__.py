"""Reading numbers, LaTeX, units and options, for the graders and the leak screen."""
