"""What kind of point a descent on an unknown function ended at."""
