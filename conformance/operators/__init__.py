"""The real operators accept, place and remove all that the program makes."""
