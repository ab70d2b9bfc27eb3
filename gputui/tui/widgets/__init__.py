"""The parts of the screens. What changes every second is drawn through the Line API."""
